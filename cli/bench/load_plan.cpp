#include "cli/bench/load_plan.h"

#include <algorithm>
#include <random>

namespace replisome::cli {
namespace {

std::vector<int> shuffled_mix(const std::vector<int>& values, int count, std::mt19937_64& random) {
  std::vector<int> mix(count);
  for (size_t i = 0; i < mix.size(); ++i) mix[i] = values[i % values.size()];
  std::shuffle(mix.begin(), mix.end(), random);
  return mix;
}

}  // namespace

std::vector<Arrival> arrivals_of(const LoadPlan& plan) {
  std::mt19937_64 random(plan.seed);
  const std::vector<int> prompt_tokens = shuffled_mix(plan.prompt_tokens, plan.requests, random);
  const std::vector<int> new_tokens = shuffled_mix(plan.new_tokens, plan.requests, random);
  std::exponential_distribution<double> gap_ms(plan.rate / 1000);
  std::vector<Arrival> arrivals;
  for (int i = 0; i < plan.requests; ++i) {
    arrivals.push_back({i == 0 ? 0 : arrivals.back().at_ms + gap_ms(random), prompt_tokens[i], new_tokens[i]});
  }
  return arrivals;
}

GenerateRequest load_request(const LoadPlan& plan, const Arrival& arrival, uint64_t index,
                             const BenchPrompts& prompts) {
  constexpr int kNumberedBases = 16;
  const uint64_t number = std::mt19937_64(plan.seed)() + index;
  std::mt19937_64 random(number);
  const uint64_t seed = random();
  GenerateRequest request = prompts.request(arrival.prompt_tokens, arrival.new_tokens,
                                            [&](int i) { return i < kNumberedBases ? number >> 2 * i : random(); });
  request.seed = seed;
  request.terms.group = index + 1;  // each request stands for another user
  return request;
}

}  // namespace replisome::cli
