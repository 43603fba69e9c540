#pragma once

#include <vector>

#include "cli/bench/bench_results.h"
#include "cli/bench/gpu_ceilings.h"
#include "cli/options/cluster.h"

namespace replisome::cli {

struct BenchPlan {
  std::vector<int> prefill_tokens{1024};
  std::vector<int> batches{1, 8};
  std::vector<int> decode_prompt_tokens{128};  // one, or one for each of `batches`
  int decode_tokens = 32;
  int rounds = 3;
  bool with_unsplit = true;              // beside a model that is split on the CPU
  std::chrono::milliseconds timeout{0};  // of each request
};

/// Times real requests through the client. For an embedded cluster it measures the ceilings between them: with
/// `gpu`, or else the CPU's.
BenchResults run_bench(const BenchPlan& plan, const ClusterOptions& options, GpuCeilings* gpu);

}  // namespace replisome::cli
