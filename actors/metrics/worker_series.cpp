#include "actors/metrics/worker_series.h"

#include "engine/engine.h"

namespace replisome::actors::metrics {
namespace {

double share_of(int part, int whole) { return whole > 0 ? static_cast<double>(part) / whole : 0; }

}  // namespace

WorkerSeries::WorkerSeries(const SeriesMaker& process, const std::shared_ptr<const engine::Engine>& engine)
    : maker_(process.with("model_name", engine->info().name)),
      engine_(engine),
      handoffs_(maker_.counter("handoffs_total", "Sequences whose whole state arrived from another worker.")),
      received_bytes_(maker_.counter("handoff_bytes_total", "Bytes of state in those handoffs.")),
      sent_bytes_(maker_.counter("handoff_sent_bytes_total", "Bytes of state sent to other workers.")),
      failures_(maker_.counter("handoff_failures_total", "Handoffs that this worker saw fail.")),
      handoff_seconds_(maker_.histogram(
          "handoff_seconds", "From the first piece of a handoff's state to its last.",
          {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900})) {
  const engine::ModelInfo& info = engine->info();
  maker_.with("fingerprint", info.fingerprint)
      .with("precision", info.precision)
      .gauge("model_info", "1, with the labels that decide the worker's pool.")
      .Set(1);
  maker_.gauge("ranks", "Processes that the model is split over.").Set(info.ranks);
  refresh();
}

void WorkerSeries::count_sent(uint64_t bytes) { sent_bytes_.Increment(static_cast<double>(bytes)); }

void WorkerSeries::count_received(uint64_t bytes, Seconds duration) {
  handoffs_.Increment();
  received_bytes_.Increment(static_cast<double>(bytes));
  handoff_seconds_.Observe(duration.count());
}

void WorkerSeries::count_failure() { failures_.Increment(); }

void WorkerSeries::refresh() {
  const auto engine = engine_.lock();
  // An engine that is gone holds nothing, and its counters stay where they were.
  const engine::EngineLoad load = engine ? engine->load() : engine::EngineLoad{.healthy = false};
  const auto gauge = [this](const char* name, const char* help, double value) { maker_.gauge(name, help).Set(value); };
  const auto counter = [this](const char* name, const char* help, uint64_t total) {
    raise_to(maker_.counter(name, help), static_cast<double>(total));
  };

  gauge("num_requests_running", "Jobs that hold room in the engine.", load.running);
  gauge("num_requests_waiting", "Jobs that wait for room or for their turn in the engine.", load.waiting);
  gauge("kv_cache_usage_perc", "Share of the KV pages that jobs hold, from 0 to 1.",
        share_of(load.pages_in_use, load.pages));
  gauge("kv_cache_pages", "KV pages in all.", load.pages);
  gauge("slot_usage_perc", "Share of the slots for Hyena state that jobs hold, from 0 to 1.",
        share_of(load.slots_in_use, load.slots));
  gauge("slots", "Slots for Hyena state in all.", load.slots);
  gauge("engine_healthy", "0 once the engine's back end has failed.", load.healthy ? 1 : 0);
  gauge("engine_working", "1 while the engine has a step or a command under way.", load.working ? 1 : 0);

  counter("engine_operations_total", "Operations of steps that the device has completed.", load.progress);
  counter("num_preemptions_total", "Jobs that lost their room, and will compute their state again.", load.preemptions);
  counter("computed_prompt_tokens_total", "Tokens of prompts, readings and replays that the engine computed.",
          load.computed_prompt_tokens);
  counter("sampled_tokens_total", "New tokens that the engine sampled.", load.generated_tokens);
  counter("prefix_cache_queries_total", "Tokens looked up in the prefix cache.", load.prefix_queries);
  counter("prefix_cache_hits_total", "Tokens found in the prefix cache.", load.prefix_hits);
  counter("spec_decode_num_drafts_total", "Drafts that a step checked, one for each sequence.", load.drafts);
  counter("spec_decode_num_draft_tokens_total", "Tokens in those drafts.", load.drafted_tokens);
  counter("spec_decode_num_accepted_tokens_total", "Drafted tokens that were accepted.", load.accepted_tokens);
}

}  // namespace replisome::actors::metrics
