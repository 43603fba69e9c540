#pragma once

#include <vector>

#include "cli/bench_results.h"
#include "cli/cluster.h"

namespace replisome::cli {

struct BenchPlan {
  std::vector<int> prefill_tokens{1024};
  std::vector<int> batches{1, 8};
  int decode_prompt_tokens = 128;
  int decode_tokens = 32;
  int rounds = 3;
  int prefill_chunk = 0;  // of the workers, as far as it is known
};

/// Times real requests through the client. For an embedded cluster it measures the ceilings between them.
BenchResults run_bench(const BenchPlan& plan, Cluster& cluster);

}  // namespace replisome::cli
