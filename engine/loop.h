#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/engine.h"
#include "engine/loaded_model.h"
#include "engine/model/runner.h"
#include "engine/scheduler/scheduler.h"

namespace replisome::engine {

/// The engine's thread, or the turns that stand in for it. Other threads post commands, which it takes between steps.
class Engine::Loop {
 public:
  explicit Loop(const EngineOptions& options);
  ~Loop();

  const LoadedModel& loaded() const { return loaded_; }
  EngineLoad load() const;

  int cached_tokens(const Job& job) const;

  JobId add(Task task, Job job, OnEvent on_event);
  JobId add(std::shared_ptr<Sequence> sequence);
  void hand_over(JobId job, OnEvent on_event, std::string receivers_drafter);
  bool turn(Scheduler::Clock::time_point now);
  /// Has it plan again.
  void wake();
  /// Runs `command` on each scheduler.
  void post(std::function<void(Scheduler&)> command);

 private:
  /// A cache and the jobs in it. An engine that hands off to itself prefills in a second one, or its reservations
  /// could take the room that their own prefills need.
  struct Lane {
    Lane(Loop& loop, const EngineOptions& options);
    Cache cache;
    Runner runner;
    Sharing sharing;
    std::unique_ptr<Speculator> speculator;
    Scheduler scheduler;
    bool stepping = false;  // its last plan found something to run
  };

  std::unique_ptr<Backlog> share_of_backlog();
  void run();
  bool await_news(bool wait);
  bool step_lanes(Scheduler::Clock::time_point now);
  void take_commands();
  void step(Lane& lane, Scheduler::Clock::time_point now);
  void deliver();

  LoadedModel loaded_;
  bool has_clock_;

  // A returning lease calls wake(), so none may be dropped, and no pool asked, under this mutex.
  mutable std::mutex mutex_;
  std::condition_variable woken_;
  bool awake_ = false;
  bool stopping_ = false;
  JobId last_job_ = 0;
  std::vector<std::function<void()>> commands_;
  int unseen_jobs_ = 0;  // posted, and not yet counted in load_
  EngineLoad load_;
  /// The thread that is about to plan, or planning. Room that it frees itself is no news: a job that tries for room
  /// in vain would otherwise keep it awake.
  std::atomic<std::thread::id> planner_;

  /// State that has been copied off a GPU, which makes it faster than most links carry it, and whose cache may be
  /// larger than the host's memory.
  size_t most_unsent_bytes_;
  Backlog backlog_;
  std::vector<Delivery> outbox_;
  std::deque<Lane> lanes_;
  int jobs_taken_ = 0;
  uint64_t rounds_ = 0;  // of commands taken and of steps collected: progress that the back end does not count
  std::string failure_;
  std::thread thread_;
};

}  // namespace replisome::engine
