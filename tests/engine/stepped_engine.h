#pragma once

#include <functional>

#include "tests/engine/jobs.h"

// An engine without a thread, for tests that count steps.
namespace replisome::engine {

/// What one job has been told so far.
struct Watched {
  JobId id = 0;
  Answer answer;
  std::vector<float> scores;
  Shipment shipment;
  std::shared_ptr<Reservation> room;
  int64_t cached_tokens = 0;
  int halts = 0;
  bool done = false;
};
using Watch = std::shared_ptr<Watched>;

class SteppedEngine {
 public:
  explicit SteppedEngine(EngineOptions options);

  Engine* operator->() { return &engine_; }

  Watch generate(Job job);
  Watch prefill(Job job);
  Watch reserve(Job job);
  Watch score(ReadRequest request, uint64_t flow);
  Watch hand_over(const Watch& halted, const std::string& receivers_drafter = {});
  /// Fills a reserved job's room, and resumes it.
  void resume(const Watch& reserved, const Shipment& shipment);

  bool turn() { return engine_.turn(now_); }
  /// Until nothing can run.
  void settle();
  /// How many turns it took. Throws if the engine comes to rest first, or goes on and on.
  int turns_until(const std::function<bool()>& condition);
  int turns_until_done(const Watch& watch) {
    return turns_until([&] { return watch->done; });
  }
  void let_pass(std::chrono::milliseconds time) { now_ += time; }
  /// No job, no room in use and nothing to do.
  bool empty() const;

 private:
  Engine engine_;
  std::chrono::steady_clock::time_point now_;
};

/// tiny-ecoli with twice `max_batch` slots. There must be about three pages for each of those, or more.
EngineOptions small_engine(int max_batch, int prefill_chunk, int pages);

/// `rest` after `start`, as a client sees them.
Answer joined(Answer start, const Answer& rest);

}  // namespace replisome::engine
