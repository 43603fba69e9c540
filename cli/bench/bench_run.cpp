#include "cli/bench/bench_run.h"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <random>
#include <utility>

#include "actors/process_usage.h"
#include "cli/bench/bench_prompts.h"
#include "cli/bench/comparison.h"
#include "cli/bench/timing_doubt.h"
#include "engine/common/errors.h"
#include "engine/engine.h"
#include "engine/state/layout.h"
#include "kernels/cpu/ceilings.h"

namespace replisome::cli {
namespace {

/// False if the stream had ended before it was cancelled.
bool was_cancelled(Stream& stream) {
  try {
    stream.result();
    return false;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kCancelled) throw;
    return true;
  }
}

size_t peak_resident_bytes() { return actors::usage_of_processes().front().peak_bytes; }

/// By its ratio to the unsplit model, or else by its share of its ceiling, or else by its rate.
BenchCase median_of(const std::vector<BenchCase>& rounds) {
  return median_by(rounds, [](const BenchCase& run) {
    if (run.unsplit_tokens_per_s) return run.unsplit_ratio();
    return run.nearest_ceiling() ? run.nearest_ceiling()->share() : run.tokens_per_s;
  });
}

struct DecodeCase {
  int sequences = 0;
  int prompt_tokens = 0;
};

class Bench {
 public:
  Bench(const BenchPlan& plan, const ClusterOptions& options, GpuCeilings* gpu)
      : plan_(plan),
        options_(options),
        cluster_(options),
        client_(cluster_.client()),
        engine_(cluster_.engine()),
        gpu_(gpu) {
    const std::vector<int>& lengths = plan.decode_prompt_tokens;
    for (size_t i = 0; i < plan.batches.size(); ++i) decodes_.push_back({plan.batches[i], lengths[i % lengths.size()]});
  }

  BenchResults run() {
    prompts_ = BenchPrompts::after(client_.generate(BenchPrompts::probe({.timeout = plan_.timeout})));
    if (embedded()) refuse_what_cannot_run();
    const Model model = client_.generate(request(16, 2)).model;  // also warms the threads and the cache
    BenchResults results{.model = model.name, .arithmetic = model.arithmetic};
    const size_t peak_of_loading = peak_resident_bytes();
    const bool is_split = embedded() && info().ranks > 1;
    const std::vector<RankMemory> ranks = is_split ? memory_of_ranks() : std::vector<RankMemory>();
    if (embedded() && gpu_ == nullptr) {
      if (is_split && plan_.with_unsplit) load_unsplit();
      cpu_.emplace(all_threads(), std::clamp(info().step_weight_bytes, kLeastProbe, kMostProbe));
    }

    for (const DecodeCase& work : decodes_) results.decode.push_back(decode(work));
    for (const int tokens : plan_.prefill_tokens) results.prefill.push_back(prefill(tokens));

    if (embedded()) {
      results.threads = info().threads;
      results.gpu = info().gpu;
      results.memory = memory(peak_of_loading, ranks);
    }
    return results;
  }

 private:
  // Bandwidth is measured over as much memory as a step reads, but never over so little that caches hold it.
  static constexpr size_t kLeastProbe = size_t{256} << 20;
  static constexpr size_t kMostProbe = size_t{2} << 30;
  static constexpr int kAssumedPrefillChunk = 512;  // of workers that are elsewhere

  bool embedded() const { return engine_ != nullptr; }
  const engine::ModelInfo& info() const { return engine_->info(); }
  int all_threads() const { return info().threads * info().ranks; }
  // Only rank 0's GPU is within reach, and it stands for each.
  double memory_ceiling() {
    return cpu_ ? cpu_->memory_bytes_per_second() : info().ranks * gpu_->memory_bytes_per_second();
  }
  double matrix_ceiling() {
    return cpu_ ? cpu_->matrix_flops_per_second() : info().ranks * gpu_->matrix_flops_per_second();
  }

  GenerateRequest request(int prompt_tokens, int64_t new_tokens) {
    GenerateRequest made = prompts_.request(prompt_tokens, new_tokens, [this](int) { return random_(); });
    made.seed = random_();
    made.terms.timeout = plan_.timeout;
    return made;
  }

  /// The first sequences decode while the last still prefill, so they need more tokens to last as long.
  int64_t head_start(const DecodeCase& work) const {
    const int chunk = embedded() ? info().prefill_chunk : kAssumedPrefillChunk;
    return int64_t{work.sequences} * work.prompt_tokens / chunk + work.sequences + 16;
  }

  void refuse_what_cannot_run() {
    const auto check = [&](int prompt_tokens, int64_t new_tokens) {
      engine_->prepare({.prompt = request(prompt_tokens, new_tokens).prompt, .max_new_tokens = new_tokens});
    };
    for (const int tokens : plan_.prefill_tokens) check(tokens, 1);
    for (const DecodeCase& work : decodes_) {
      const int64_t new_tokens = plan_.decode_tokens + head_start(work);
      check(work.prompt_tokens, new_tokens);
      const int64_t pages = engine::pages_for(work.prompt_tokens + new_tokens);
      if (work.sequences > info().slots || work.sequences * pages > info().pages) {
        throw engine::InputError(fmt::format("{} sequences do not fit the cache; raise --cache-size", work.sequences));
      }
    }
  }

  /// The most that a timed run needs, in a model with these sizes.
  size_t cache_bytes(const engine::ModelInfo& sizes) const {
    const auto bytes = [&](int sequences, int64_t tokens) {
      return sequences * (engine::pages_for(tokens) * sizes.page_bytes + sizes.slot_bytes);
    };
    size_t most = bytes(1, *std::max_element(plan_.prefill_tokens.begin(), plan_.prefill_tokens.end()));
    for (const DecodeCase& work : decodes_) {
      most = std::max(most, bytes(work.sequences, int64_t{work.prompt_tokens} + plan_.decode_tokens));
    }
    return most;
  }

  /// After an untimed run of each case, and before rank 0's process holds what it is compared with.
  std::vector<RankMemory> memory_of_ranks() {
    spdlog::info("the memory of {} ranks", info().ranks);
    for (const DecodeCase& work : decodes_) decode_once(client_, work);
    for (const int tokens : plan_.prefill_tokens) prefill_once(client_, tokens);
    std::vector<RankMemory> ranks;
    for (const actors::ProcessUsage& usage : actors::usage_of_processes(info().rank_pids)) {
      ranks.push_back({usage.peak_bytes, usage.resident_bytes});
    }
    return ranks;
  }

  BenchMemory memory(size_t peak_of_loading, const std::vector<RankMemory>& ranks) {
    BenchMemory all{.weight_bytes = info().weight_bytes, .cache_bytes = cache_bytes(info()), .ranks = ranks};
    for (const RankMemory& rank : ranks) all.peak_bytes += rank.peak_bytes;
    if (ranks.empty()) {
      all.peak_bytes = std::max(peak_of_loading, peak_resident_bytes() - (cpu_ ? cpu_->memory_bytes() : 0));
    }
    if (all.peak_bytes == 0) throw std::runtime_error("/proc/self/status does not give the peak memory");
    if (unsplit_) {
      const engine::ModelInfo& whole = unsplit_->engine()->info();
      all.share_bytes = (whole.weight_bytes + cache_bytes(whole)) / ranks.size();
    }
    if (gpu_ != nullptr) all.gpu_bytes = gpu_->finish();
    return all;
  }

  void load_unsplit() {
    ClusterOptions options = options_;
    options.model.engine.tensor_parallel = 1;
    options.model.engine.threads = all_threads();
    unsplit_.emplace(options);
    // It starts as warm as the ranks are.
    for (const DecodeCase& work : decodes_) decode_once(unsplit_->client(), work);
    for (const int tokens : plan_.prefill_tokens) prefill_once(unsplit_->client(), tokens);
  }

  /// `once` times a case through a client.
  template <class Once>
  BenchCase beside_unsplit(const Once& once) {
    if (!unsplit_) return once(client_);
    BenchCase run;
    BenchCase whole;
    turns_.run([&] { run = once(client_); }, [&] { whole = once(unsplit_->client()); });
    run.unsplit_tokens_per_s = whole.tokens_per_s;
    return run;
  }

  BenchCase prefill(int wanted) {
    spdlog::info("prefill of {} tokens", wanted);
    if (gpu_ != nullptr) {
      // A GPU loads code and makes plans when it first meets a shape: a whole chunk, and this prompt's last.
      const int chunk = info().prefill_chunk;
      client_.generate(request(std::min(wanted, chunk + (wanted - 1) % chunk + 1), 1));
    }
    std::vector<BenchCase> rounds;
    for (int round = 0; round < (unsplit_ ? plan_.rounds : 1); ++round) {
      const double before = embedded() ? matrix_ceiling() : 0;
      BenchCase& run =
          rounds.emplace_back(beside_unsplit([&](Client& client) { return prefill_once(client, wanted); }));
      if (!embedded()) continue;
      const double flops = info().prefill_flops + info().attention_flops * (run.prompt_tokens + 1) / 2;
      run.arithmetic = {flops * run.tokens_per_s, (before + matrix_ceiling()) / 2};
    }
    return median_of(rounds);
  }

  BenchCase prefill_once(Client& client, int wanted) {
    const GenerateResult result = client.generate(request(wanted, 1));
    const auto tokens = static_cast<int>(result.usage.prompt_tokens);
    return {.prompt_tokens = tokens, .tokens_per_s = tokens / (result.timing.first_token_ms / 1000)};
  }

  BenchCase decode(const DecodeCase& work) {
    const int sequences = work.sequences;
    spdlog::info("decode of {} sequence{}", sequences, sequences == 1 ? "" : "s");
    std::vector<BenchCase> rounds;
    double before = embedded() ? memory_ceiling() : 0;
    for (int round = 0; round < plan_.rounds; ++round) {
      BenchCase& run = rounds.emplace_back(beside_unsplit([&](Client& client) { return decode_once(client, work); }));
      if (!embedded()) continue;
      const double length = work.prompt_tokens + plan_.decode_tokens / 2.0;
      const double state = static_cast<double>(info().slot_bytes) +
                           length * static_cast<double>(info().page_bytes) / kernels::kPageTokens;
      const double step_bytes = static_cast<double>(info().step_weight_bytes) + sequences * state;
      const double after = memory_ceiling();
      run.memory = {step_bytes * run.tokens_per_s / sequences, (std::exchange(before, after) + after) / 2};
      run.arithmetic = {(info().decode_flops + info().attention_flops * length) * run.tokens_per_s, matrix_ceiling()};
    }
    const BenchCase median = median_of(rounds);
    const double seconds = 1.0 * sequences * plan_.decode_tokens / median.tokens_per_s;
    if (const auto doubt = doubt_about_decode(sequences, seconds)) spdlog::warn("{}", *doubt);
    return median;
  }

  /// Times the steps of the last sequence to start, while the others all run beside it.
  BenchCase decode_once(Client& client, const DecodeCase& work) {
    // A very fast model can use up the head start while the requests are still being sent.
    for (const int64_t factor : {1, 8, 64, 256}) {
      std::vector<Stream> others;
      for (int i = 1; i < work.sequences; ++i) {
        others.push_back(client.stream(request(work.prompt_tokens, plan_.decode_tokens + factor * head_start(work))));
      }
      const Timing timing = client.generate(request(work.prompt_tokens, int64_t{plan_.decode_tokens} + 1)).timing;
      for (Stream& stream : others) stream.cancel();
      const bool together = std::all_of(others.begin(), others.end(), was_cancelled);
      client.generate(request(1, 1));  // returns once the cancelled sequences no longer take the cores
      const double seconds = (timing.total_ms - timing.first_token_ms) / 1000;
      if (together) return {work.sequences, work.prompt_tokens, 1.0 * work.sequences * plan_.decode_tokens / seconds};
    }
    throw engine::InputError(fmt::format(
        "the workers did not decode {} sequences together; raise their --max-batch or --cache-size", work.sequences));
  }

  const BenchPlan& plan_;
  const ClusterOptions& options_;
  Cluster cluster_;
  Client& client_;
  engine::Engine* engine_;
  GpuCeilings* gpu_;
  std::optional<kernels::cpu::Ceilings> cpu_;
  std::optional<Cluster> unsplit_;
  Turns turns_;
  std::vector<DecodeCase> decodes_;
  BenchPrompts prompts_;
  std::mt19937_64 random_{std::random_device()()};  // a running cluster's cache holds the prompts of earlier runs
};

}  // namespace

BenchResults run_bench(const BenchPlan& plan, const ClusterOptions& options, GpuCeilings* gpu) {
  return Bench(plan, options, gpu).run();
}

}  // namespace replisome::cli
