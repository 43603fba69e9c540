#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/cli/process.h"

namespace replisome::cli {

constexpr const char* kExamplePrompt = REPLISOME_SOURCE "/examples/ecoli.fasta";

/// A line of `generate --format jsonl`, without what differs from run to run.
struct Generated {
  std::string id;
  std::string completion;
  std::vector<int> token_ids;
  std::vector<double> logprobs;
  std::string finish_reason;
  uint64_t seed = 0;

  bool operator==(const Generated&) const = default;
};

void PrintTo(const Generated& generated, std::ostream* stream);

std::vector<Generated> parse_generated(const std::string& jsonl);
/// Runs `generate`, and throws if it fails.
std::vector<Generated> generate(const Arguments& arguments, const std::string& input = {});

/// The reference's greedy continuations for a fixture.
struct GreedyCases {
  std::string prompt_file;  // the content, as JSONL
  std::vector<std::vector<int>> token_ids;
};
GreedyCases greedy_cases(const std::string& fixture);

/// A numeric field of `status --format json`, summed over the workers of a role.
int64_t status_sum(const std::string& coordinator, const std::string& role, const std::string& field);

}  // namespace replisome::cli
