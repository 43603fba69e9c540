#include "engine/loop.h"

#include <spdlog/spdlog.h>

#include <stdexcept>
#include <utility>

#include "kernels/cpu/placement.h"

namespace replisome::engine {
namespace {

std::unique_ptr<Speculator> make_speculator(const LoadedModel& loaded, const Cache& cache, PrefixCache& room,
                                            bool fixed) {
  std::unique_ptr<Drafter> drafter = loaded.drafter->make(cache, loaded.limits);
  if (!drafter) return nullptr;
  const Checking checking = loaded.drafter->checking();
  const Speculator::Settings settings{{loaded.info.draft_tokens, loaded.limits.checked_rows, fixed},
                                      checking.head != nullptr,
                                      checking.relaxation.has_value()};
  return std::make_unique<Speculator>(cache, room, std::move(drafter), settings);
}

}  // namespace

Engine::Loop::Lane::Lane(Loop& loop, const EngineOptions& options)
    : cache(
          *loop.loaded_.backend, loop.loaded_.layout, loop.loaded_.cache_size, [&loop] { loop.wake(); },
          options.poison_freed_state, loop.loaded_.mirror(loop.loaded_.cache_size)),
      runner(*loop.loaded_.model, cache, loop.loaded_.limits, loop.loaded_.tokenizer->bases(),
             loop.loaded_.drafter->checking()),
      sharing(cache, options.prefix_cache),
      speculator(make_speculator(loop.loaded_, cache, sharing.snapshots(), options.fixed_draft)),
      scheduler(cache, sharing, loop.backlog_, loop.loaded_.info, loop.outbox_, speculator.get()) {}

Engine::Loop::Loop(const EngineOptions& options)
    : loaded_(load_model(options)),
      has_clock_(options.own_thread),
      // The pieces of an unsplit model on the CPU are the cache itself, which so bounds them.
      most_unsent_bytes_(loaded_.info.gpu.empty() && !loaded_.leader ? SIZE_MAX : options.most_unsent_bytes),
      backlog_(most_unsent_bytes_, [this] { wake(); }) {
  lanes_.emplace_back(*this, options);
  if (options.hands_off_to_itself) lanes_.emplace_back(*this, options);
  if (!loaded_.info.gpu.empty() && options.cuda_graphs) lanes_.front().runner.record_decoding_steps();
  if (options.own_thread) thread_ = std::thread([this] { run(); });
}

Engine::Loop::~Loop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  woken_.notify_one();
  if (thread_.joinable()) thread_.join();
  // Closes the reservations, so that one which outlives the engine touches nothing.
  for (Lane& lane : lanes_) lane.scheduler.fail_all({});
}

EngineLoad Engine::Loop::load() const {
  std::unique_lock lock(mutex_);
  EngineLoad load = load_;
  load.waiting += unseen_jobs_;
  load.working = load.working || !commands_.empty();
  lock.unlock();
  load.progress += loaded_.backend->progress();
  load.healthy = load.healthy && loaded_.failure().empty();
  for (const Lane& lane : lanes_) {
    load.pages += lane.cache.pages().capacity();
    load.pages_in_use += lane.cache.pages().in_use();
    load.slots += lane.cache.slots().capacity();
    load.slots_in_use += lane.cache.slots().in_use();
  }
  return load;
}

int Engine::Loop::cached_tokens(const Job& job) const {
  const PrefixCache& snapshots = lanes_.front().sharing.snapshots();
  if (job.generated.empty()) return snapshots.longest_position(job.prompt, false);
  std::vector<Token> tokens = job.prompt;
  tokens.insert(tokens.end(), job.generated.begin(), job.generated.end());
  return snapshots.longest_position(tokens, false);
}

JobId Engine::Loop::add(Task task, Job job, OnEvent on_event) {
  return add(std::make_shared<Sequence>(task, std::move(job), *loaded_.tokenizer, std::move(on_event)));
}

JobId Engine::Loop::add(std::shared_ptr<Sequence> sequence) {
  Lane& lane = sequence->task == Task::kPrefill || sequence->task == Task::kRead ? lanes_.back() : lanes_.front();
  if (sequence->task == Task::kPrefill) sequence->unsent = share_of_backlog();
  const int waits = sequence->paused() ? 0 : 1;
  const std::lock_guard lock(mutex_);
  sequence->id = ++last_job_;
  commands_.emplace_back([this, &lane, waits, sequence = std::move(sequence)] {
    lane.scheduler.add(sequence);
    jobs_taken_ += waits;
  });
  unseen_jobs_ += waits;
  woken_.notify_one();
  return last_job_;
}

void Engine::Loop::post(std::function<void(Scheduler&)> command) {
  const std::lock_guard lock(mutex_);
  commands_.emplace_back([this, command = std::move(command)] {
    for (Lane& lane : lanes_) command(lane.scheduler);
  });
  woken_.notify_one();
}

void Engine::Loop::hand_over(JobId job, OnEvent on_event, std::string receivers_drafter) {
  const std::lock_guard lock(mutex_);
  commands_.emplace_back([this, job, on_event = std::move(on_event), drafter = std::move(receivers_drafter)] {
    lanes_.front().scheduler.hand_over(job, on_event, share_of_backlog(), drafter);
  });
  woken_.notify_one();
}

std::unique_ptr<Backlog> Engine::Loop::share_of_backlog() {
  return std::make_unique<Backlog>(most_unsent_bytes_ / 8, [this] { wake(); });
}

void Engine::Loop::wake() {
  if (planner_ == std::this_thread::get_id()) return;
  const std::lock_guard lock(mutex_);
  awake_ = true;
  woken_.notify_one();
}

void Engine::Loop::run() {
  if (loaded_.info.gpu.empty() && loaded_.leader) kernels::cpu::keep_to_own_node(0, loaded_.info.ranks);
  for (bool busy = false; await_news(!busy);) busy = step_lanes(Scheduler::Clock::now());
}

bool Engine::Loop::turn(Scheduler::Clock::time_point now) {
  if (thread_.joinable()) throw std::logic_error("turn() is for an engine without a thread of its own");
  const bool busy = step_lanes(now);
  const std::lock_guard lock(mutex_);
  return busy || awake_ || !commands_.empty();  // what the events' receivers did may let the next turn run
}

/// False when the engine is stopping.
bool Engine::Loop::await_news(bool wait) {
  std::unique_lock lock(mutex_);
  const auto has_news = [&] { return awake_ || stopping_ || !commands_.empty(); };
  if (wait && load_.running == 0) {
    woken_.wait(lock, has_news);
  } else if (wait) {
    woken_.wait_for(lock, std::chrono::milliseconds(250), has_news);  // a paused job may have stalled by then
  }
  return !stopping_;
}

/// False if there was nothing to run.
bool Engine::Loop::step_lanes(Scheduler::Clock::time_point now) {
  take_commands();
  bool busy = false;
  for (Lane& lane : lanes_) {
    step(lane, now);
    busy = busy || lane.stepping;
    deliver();
  }
  return busy;
}

void Engine::Loop::take_commands() {
  std::vector<std::function<void()>> commands;
  {
    const std::lock_guard lock(mutex_);
    awake_ = false;
    commands.swap(commands_);
    if (commands.empty()) return;
    load_.working = true;
  }
  ++rounds_;
  planner_ = std::this_thread::get_id();
  for (const auto& command : commands) command();
  planner_ = std::thread::id();
}

void Engine::Loop::step(Lane& lane, Scheduler::Clock::time_point now) {
  lane.stepping = false;
  if (!failure_.empty()) return lane.scheduler.fail_all(failure_);
  try {
    if (const std::string failure = loaded_.failure(); !failure.empty()) throw std::runtime_error(failure);
    planner_ = std::this_thread::get_id();
    const Step& step = lane.scheduler.plan(now);
    planner_ = std::thread::id();
    const bool launches = !step.spans.empty();
    lane.stepping = launches || lane.runner.uncollected() > 0;
    if (!lane.stepping) return;
    deliver();  // reservations and resumed tokens need not wait for the step
    if (launches) lane.runner.launch(step);
    // A GPU keeps one step queued, which it runs while the tokens of the one before travel.
    const size_t kept = launches && loaded_.backend->asynchronous() ? 1 : 0;
    if (lane.runner.uncollected() <= kept) return;
    const StepResult result = lane.runner.collect();
    lane.scheduler.commit(result, has_clock_ ? Scheduler::Clock::now() : now);
    ++rounds_;
  } catch (const std::exception& error) {
    planner_ = std::thread::id();
    lane.stepping = true;  // the next turn fails the jobs
    if (loaded_.leader) loaded_.leader->give_up(error.what());
    failure_ = fmt::format("the engine has failed: {}", loaded_.leader ? loaded_.leader->failure() : error.what());
    spdlog::error(failure_);
  }
}

/// Counts first, so that whoever hears of a job's end no longer finds it in load().
void Engine::Loop::deliver() {
  EngineLoad load{.healthy = failure_.empty(), .progress = rounds_};
  for (const Lane& lane : lanes_) {
    lane.scheduler.add_to(load);
    load.working = load.working || (lane.stepping && lane.scheduler.has_work());
  }
  {
    const std::lock_guard lock(mutex_);
    load_ = load;
    unseen_jobs_ -= std::exchange(jobs_taken_, 0);
  }
  for (Delivery& delivery : outbox_) (*delivery.to)(std::move(delivery.event));
  outbox_.clear();
}

}  // namespace replisome::engine
