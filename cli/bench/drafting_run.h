#pragma once

#include <vector>

#include "cli/bench/bench_run.h"
#include "cli/bench/drafting_results.h"
#include "cli/prompts/prompt_file.h"

namespace replisome::cli {

struct DraftingPlan {
  std::vector<Prompt> prompts;  // if empty, random ones
  GenerateRequest sampling;     // with the run's seed
  bool wrong_drafts = false;    // in place of a drafter
  bool with_plain = true;       // only an embedded cluster can decode without its drafter
};

/// Runs each batch of requests with the drafter and without, in turn, so that the machine's noise falls on both.
DraftingResults run_drafting(const DraftingPlan& plan, const BenchPlan& sizes, ClusterOptions options);

}  // namespace replisome::cli
