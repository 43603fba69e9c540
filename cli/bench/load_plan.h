#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

#include "cli/bench/bench_prompts.h"

namespace replisome::cli {

/// What a request must meet to count towards the goodput.
struct LoadLimits {
  std::chrono::milliseconds first_token{2000};
  std::chrono::milliseconds inter_token{100};  // for the mean of its gaps
  std::chrono::milliseconds stall{0};          // for its longest gap; 0: none
};

struct LoadPlan {
  double rate = 4;  // requests a second
  int requests = 100;
  std::vector<int> prompt_tokens{64, 512, 2048};
  std::vector<int> new_tokens{128};
  uint64_t seed = 0;
  LoadLimits limits;
};

struct Arrival {
  double at_ms = 0;  // after the first
  int prompt_tokens = 0;
  int new_tokens = 0;
};

/// A Poisson process, in which each of the plan's lengths has the same share.
std::vector<Arrival> arrivals_of(const LoadPlan& plan);
/// Prompts differ from their first bases on, so the prefix cache spares none.
GenerateRequest load_request(const LoadPlan& plan, const Arrival& arrival, uint64_t index,
                             const BenchPrompts& prompts = {});

}  // namespace replisome::cli
