#pragma once

#include <span>

#include "engine/speculation/draft.h"

namespace replisome::engine {

/// How one sequence's drafts have fared. Only a DraftPolicy looks inside.
struct Acceptance {};

/// Chooses the length of drafts that gives the most tokens a second, from what was accepted and what steps took.
/// It has no clock, and changes no token.
class DraftPolicy {
 public:
  struct Limits {
    int most_tokens = 0;  // of one draft
    int most_rows = 0;    // of a step that checks drafts: one for each sequence and one for each drafted token
    bool fixed = false;   // always as long as these allow
  };

  struct Candidate {
    const Acceptance* acceptance;
    Draft* draft;  // null until it has been made
  };

  /// One step in which all sequences decoded.
  struct Cost {
    int sequences = 0;
    int reach = 0;       // that the drafter worked for, in this step's time
    int checked = 0;     // drafted tokens, over all sequences
    double seconds = 0;  // 0 where the engine has no clock
  };

  explicit DraftPolicy(const Limits& limits);

  /// How many tokens the drafter should make for each of a batch that decodes; 0 for none. It is asked once a step.
  int reach(std::span<const Candidate> batch);
  /// Cuts the drafts that were then made to what is worth checking, and to Limits::most_rows.
  void trim(std::span<const Candidate> batch) const;

  void note_outcome(Acceptance& acceptance, const Draft& checked, int accepted);
  void note_cost(const Cost& cost);
};

}  // namespace replisome::engine
