#pragma once

#include "cli/io/output_file.h"
#include "cli/options/command.h"
#include "cli/prompts/generate_plan.h"
#include "replisome/client.h"

namespace replisome::cli {

enum class CompletionFormat { kText, kJsonl, kFasta };

struct CompletionStyle {
  CompletionFormat format = CompletionFormat::kText;
  bool with_logprobs = false;
};

/// Runs the plan on one model and writes its outputs in order. A request that fails is logged, and the others go on.
ExitStatus run_plan(const GeneratePlan& plan, Client& client, CompletionStyle style, OutputFile& output);

}  // namespace replisome::cli
