#include "cli/prompts/generate_plan.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace replisome::cli {
namespace {

/// Keeps the samples of a line with seed s apart from the outputs of a run with --seed s.
enum class SeedFamily { kRun = 0, kLine = 1 };

/// Users rerun old jobs by their seeds, so this must never change.
uint64_t derive_seed(SeedFamily family, uint64_t seed, uint64_t index) {
  static_assert(std::endian::native == std::endian::little);
  const std::array words = {seed, index};
  return XXH64(words.data(), sizeof words, static_cast<uint64_t>(family)) % kChosenSeedLimit;
}

}  // namespace

GeneratePlan::GeneratePlan(std::vector<Prompt> prompts, GenerateRequest defaults, int samples)
    : prompts_(std::move(prompts)), defaults_(std::move(defaults)), samples_(samples) {}

PlannedOutput GeneratePlan::at(uint64_t index) const {
  const Prompt& prompt = prompts_.at(index / samples_);
  const uint64_t sample = index % samples_;

  GenerateRequest request = defaults_;
  request.prompt = prompt.text;
  request.max_new_tokens = prompt.max_new_tokens.value_or(request.max_new_tokens);
  request.temperature = prompt.temperature.value_or(request.temperature);
  if (prompt.top_k) request.top_k = prompt.top_k;
  request.top_p = prompt.top_p.value_or(request.top_p);
  request.min_p = prompt.min_p.value_or(request.min_p);
  if (prompt.seed) {
    request.seed = sample == 0 ? *prompt.seed : derive_seed(SeedFamily::kLine, *prompt.seed, sample);
  } else {
    request.seed = derive_seed(SeedFamily::kRun, defaults_.seed.value(), index);
  }
  return {samples_ == 1 ? prompt.id : fmt::format("{}_{}", prompt.id, sample), prompt.place, std::move(request)};
}

bool GeneratePlan::uses_run_seed() const {
  return std::any_of(prompts_.begin(), prompts_.end(), [](const Prompt& prompt) { return !prompt.seed; });
}

}  // namespace replisome::cli
