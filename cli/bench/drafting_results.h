#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "replisome/client.h"

namespace replisome::cli {

/// What some sequences decoded after their first steps, whose start a client cannot time.
struct DecodeTally {
  int64_t tokens = 0;
  int64_t steps = 0;  // once for each sequence in them
  int64_t drafted = 0;
  int64_t accepted = 0;
  double seconds = 0;        // summed over the sequences
  double batch_seconds = 0;  // of each batch's slowest
  bool relaxed = false;

  /// The sequences ran together, and each begins with its first token.
  static DecodeTally of(const std::vector<std::vector<Token>>& batch);
  DecodeTally& operator+=(const DecodeTally& other);
};

struct DraftingRound {
  DecodeTally drafting;
  std::optional<DecodeTally> plain;  // the same requests without the drafter
};

struct DraftingCase {
  int sequences = 1;
  std::vector<DraftingRound> rounds;
  bool same_tokens = true;  // as without the drafter
};

struct DraftingResults {
  Model model;
  std::string drafter;
  uint64_t seed = 0;
  bool real_prompts = false;
  bool fixed_draft = false;  // so that a step's time is that of checking a whole draft
  std::vector<DraftingCase> cases;

  /// Counts are those of all rounds, and times those of the median round.
  std::string table() const;
  std::string json() const;
};

}  // namespace replisome::cli
