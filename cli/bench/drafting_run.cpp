#include "cli/bench/drafting_run.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <utility>

#include "cli/bench/bench_prompts.h"
#include "cli/bench/comparison.h"
#include "cli/bench/timing_doubt.h"
#include "cli/prompts/generate_plan.h"
#include "engine/common/errors.h"
#include "engine/engine.h"
#include "engine/speculation/drafter.h"

namespace replisome::cli {
namespace {

/// Fills every draft with an id that is no base, and that text all but never has next. It can be silenced, so one
/// copy of the weights serves both sides of a comparison.
class WrongDrafter final : public engine::Drafter {
 public:
  explicit WrongDrafter(const std::atomic<bool>& silent) : silent_(silent) {}

  void draft(std::span<engine::DraftRequest> requests) override {
    if (silent_) return;
    for (engine::DraftRequest& request : requests) request.draft.tokens.assign(request.most, 1);
  }

 private:
  const std::atomic<bool>& silent_;
};

ClusterOptions without_drafter(ClusterOptions options) {
  engine::EngineOptions& engine = options.model.engine;
  engine.draft = "none";
  engine.draft_config.clear();
  engine.draft_tokens = engine.relaxed_topk = std::nullopt;
  engine.relaxed_delta.reset();
  engine.fixed_draft = false;
  engine.make_drafter = nullptr;
  return options;
}

class DraftingRun {
 public:
  DraftingRun(const DraftingPlan& plan, const BenchPlan& sizes, ClusterOptions options)
      : plan_(plan), sizes_(sizes), fixed_draft_(options.model.engine.fixed_draft) {
    engine::EngineOptions& engine = options.model.engine;
    if (plan.wrong_drafts) {
      engine.make_drafter = [this] { return std::make_unique<WrongDrafter>(silent_); };
    }
    // An engine that waits for drafts queues no step ahead, so on a GPU a silent drafter is slower than none.
    // Adapting drafts would also learn from the silent side.
    const bool on_gpu = engine.device == engine::Device::kCuda;
    const bool loads_twice = plan.with_plain && (on_gpu || !plan.wrong_drafts || !fixed_draft_);
    // The first would take all of its free memory.
    if (loads_twice && on_gpu && engine.cache_bytes == 0) engine.cache_bytes = size_t{4} << 30;
    drafting_.emplace(options);
    if (loads_twice) plain_.emplace(without_drafter(options));
  }

  DraftingResults run() {
    const ModelDescription served = drafting_->client().describe({}, {.timeout = sizes_.timeout});
    DraftingResults results{.model = served.model,
                            .drafter = plan_.wrong_drafts ? "always wrong" : served.drafter,
                            .seed = plan_.sampling.seed.value(),
                            .real_prompts = !plan_.prompts.empty(),
                            .fixed_draft = fixed_draft_};
    for (size_t i = 0; i < sizes_.batches.size(); ++i) {
      const std::vector<int>& lengths = sizes_.decode_prompt_tokens;
      results.cases.push_back(measure(served, sizes_.batches[i], lengths[i % lengths.size()]));
    }
    return results;
  }

 private:
  using Requests = std::vector<GenerateRequest>;
  using Outputs = std::vector<std::vector<Token>>;

  DraftingCase measure(const ModelDescription& served, int sequences, int prompt_tokens) {
    spdlog::info("decode of {} sequence{}", sequences, sequences == 1 ? "" : "s");
    GenerateRequest defaults = plan_.sampling;
    defaults.max_new_tokens = int64_t{sizes_.decode_tokens} + 1;
    defaults.terms = {.timeout = sizes_.timeout};
    std::vector<Prompt> prompts = plan_.prompts;
    std::mt19937_64 random(*defaults.seed);
    for (int i = 0; plan_.prompts.empty() && i < sequences; ++i) {
      const GenerateRequest made = BenchPrompts{served.model.token_per_base, served.prompt_start}.request(
          prompt_tokens, 0, [&](int) { return random(); });
      prompts.push_back({.text = made.prompt});
      defaults.ignore_eos = defaults.ignore_eos || made.ignore_eos;
      defaults.dna_only = defaults.dna_only || made.dna_only;
    }

    // A round takes every prompt, and fills its last batch with further samples from the first on.
    const int count = static_cast<int>(prompts.size());
    const int per_round = (count + sequences - 1) / sequences * sequences;
    const int copies = (per_round + count - 1) / count;
    const GeneratePlan outputs(std::move(prompts), defaults, copies * sizes_.rounds);
    DraftingCase measured{.sequences = sequences};
    for (int round = 0; round < sizes_.rounds; ++round) {
      measured.rounds.emplace_back();
      Requests batch;
      for (int i = 0; i < per_round; ++i) {
        batch.push_back(outputs.at((int64_t{i % count} * sizes_.rounds + round) * copies + i / count).request);
        if (std::ssize(batch) == sequences) compare(std::exchange(batch, {}), measured);
      }
      if (measured.rounds.back().drafting.tokens == 0) {
        throw engine::InputError("every output ended in its first step; give more --decode-tokens, or --ignore-eos");
      }
    }
    const auto seconds_of = [](const DraftingRound& round) {
      return std::min(round.drafting.batch_seconds, round.plain.value_or(round.drafting).batch_seconds);
    };
    const double seconds = seconds_of(median_by(measured.rounds, seconds_of)) * sequences / per_round;  // of a batch
    if (const auto doubt = doubt_about_decode(sequences, seconds)) spdlog::warn("{}", *doubt);
    return measured;
  }

  void compare(const Requests& batch, DraftingCase& measured) {
    DraftingRound& round = measured.rounds.back();
    Outputs drafted;
    Outputs plain;
    turns_.run([&] { drafted = decode(batch, false); },
               [&] { plain = plan_.with_plain ? decode(batch, true) : Outputs(); });

    round.drafting += DecodeTally::of(drafted);
    if (plan_.with_plain) round.plain = round.plain.value_or(DecodeTally{}) += DecodeTally::of(plain);
    for (size_t i = 0; i < plain.size(); ++i) {
      measured.same_tokens =
          measured.same_tokens && std::ranges::equal(plain[i], drafted[i], {}, &Token::id, &Token::id);
    }
  }

  Outputs decode(const Requests& batch, bool plainly) {
    silent_ = plainly;
    Client& client = (plainly && plain_ ? plain_ : drafting_)->client();
    // With their prompts in the prefix cache, the sequences begin together.
    for (GenerateRequest request : batch) {
      request.max_new_tokens = 1;
      client.generate(std::move(request));
    }
    // A request's last drafts are cut short, which would make checking seem cheap.
    const int untimed = plan_.wrong_drafts ? drafting_->engine()->info().draft_tokens : 0;
    std::vector<Stream> streams;
    for (GenerateRequest request : batch) {
      request.max_new_tokens += untimed;
      streams.push_back(client.stream(std::move(request)));
    }
    Outputs outputs(batch.size());
    for (size_t i = 0; i < batch.size(); ++i) {
      streams[i].result();  // which sleeps until the end, and so leaves the cores to the model
      while (std::ssize(outputs[i]) < batch[i].max_new_tokens) {
        std::optional<Token> token = streams[i].next();
        if (!token) break;
        outputs[i].push_back(std::move(*token));
      }
    }
    return outputs;
  }

  const DraftingPlan& plan_;
  const BenchPlan& sizes_;
  const bool fixed_draft_;
  std::atomic<bool> silent_ = false;
  std::optional<Cluster> drafting_;
  std::optional<Cluster> plain_;  // unless the drafter can be silenced
  Turns turns_;
};

}  // namespace

DraftingResults run_drafting(const DraftingPlan& plan, const BenchPlan& sizes, ClusterOptions options) {
  return DraftingRun(plan, sizes, std::move(options)).run();
}

}  // namespace replisome::cli
