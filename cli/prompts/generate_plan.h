#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/prompts/prompt_file.h"
#include "replisome/client.h"

namespace replisome::cli {

/// Seeds that we choose stay below this, because jq and JavaScript round larger numbers.
constexpr uint64_t kChosenSeedLimit = uint64_t{1} << 53;

struct PlannedOutput {
  std::string id;
  std::string place;
  GenerateRequest request;
};

/// The outputs of a run in their order: each prompt's samples, then the next prompt's.
class GeneratePlan {
 public:
  /// `defaults` holds what a prompt does not set, and the run's seed.
  GeneratePlan(std::vector<Prompt> prompts, GenerateRequest defaults, int samples);

  uint64_t size() const { return prompts_.size() * samples_; }
  PlannedOutput at(uint64_t index) const;
  /// False if every prompt has its own seed.
  bool uses_run_seed() const;

 private:
  std::vector<Prompt> prompts_;
  GenerateRequest defaults_;
  uint64_t samples_;
};

}  // namespace replisome::cli
