#include "engine/engine.h"

#include <fmt/core.h>

#include "engine/errors.h"
#include "engine/loop.h"
#include "engine/prepare.h"

namespace replisome::engine {
namespace {

void check_cache_holds(const LoadedModel& loaded, int64_t tokens) {
  if (pages_for(tokens) <= loaded.cache_size.pages) return;
  throw InputError(
      fmt::format("the request needs room for {} tokens, and this worker's cache holds {}; raise --cache-size", tokens,
                  int64_t{loaded.cache_size.pages} * kernels::kPageTokens));
}

}  // namespace

Engine::Engine(const EngineOptions& options) : loop_(std::make_unique<Loop>(options)) {}
Engine::~Engine() = default;

const ModelInfo& Engine::info() const { return loop_->loaded().info; }
EngineLoad Engine::load() const { return loop_->load(); }

Job Engine::prepare(GenerateRequest request) const {
  Job job = prepare_job(std::move(request), info().context);
  check_cache_holds(loop_->loaded(), final_length(job));
  return job;
}

Job Engine::prepare_prefill(GenerateRequest request) const {
  Job job = prepare_job(std::move(request), info().context);
  check_cache_holds(loop_->loaded(), static_cast<int64_t>(job.prompt.size()));
  return job;
}

JobId Engine::generate(Job job, OnEvent on_event) {
  return loop_->add(Task::kGenerate, std::move(job), std::move(on_event));
}

JobId Engine::prefill(Job job, OnEvent on_event) {
  return loop_->add(Task::kPrefill, std::move(job), std::move(on_event));
}

JobId Engine::reserve(Job job, OnEvent on_event) {
  return loop_->add(Task::kReserve, std::move(job), std::move(on_event));
}

void Engine::resume(JobId job, SampledToken first) {
  loop_->post([job, first](Scheduler& scheduler) { scheduler.resume(job, first); });
}

void Engine::cancel(JobId job) {
  loop_->post([job](Scheduler& scheduler) { scheduler.cancel(job); });
}

}  // namespace replisome::engine
