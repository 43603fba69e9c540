#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/speculation/draft.h"
#include "engine/speculation/step_costs.h"

namespace replisome::engine {

/// How one sequence's drafts have fared. Only a DraftPolicy looks inside.
class Acceptance {
  friend class DraftPolicy;

  // Sums over the drafted tokens up to each first miss, which fade with time.
  float tried_ = 0;
  float promised_ = 0;  // their Draft::chances, or 1 for each
  float passed_ = 0;
  int64_t step_ = 0;  // of the last outcome
};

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
  void trim(std::span<const Candidate> batch);

  void note_outcome(Acceptance& acceptance, const Draft& checked, int accepted);
  void note_cost(const Cost& cost);

 private:
  /// A drafted token that a step could check.
  struct Row {
    float gain;  // the chance that it and all before it pass
    int depth;
    int sequence;
  };

  struct Plan {
    int rows = 0;
    double speed = 0;  // tokens a sequence, in the time of a plain step
  };

  struct Estimate {
    float rate;   // at which checked tokens pass
    float trust;  // passes for each that was promised
  };

  Estimate estimate(const Acceptance& acceptance) const;
  void rank_rows();
  /// How many of the ranked rows within `depth` are best checked, if only `share` of them will be drafted.
  Plan best_plan(int sequences, int reach, int depth, float share) const;
  int best_reach(std::span<const Candidate> batch);
  bool probe_is_due(int sequences);

  Limits limits_;
  StepCosts costs_;
  std::vector<Row> rows_;
  std::vector<int> lengths_;

  int64_t step_ = 0;
  int reach_ = 0;
  int reach_before_ = 0;

  Acceptance everyone_;  // where a new sequence starts from
  float offered_ = 1;    // the share of sequences for which the drafter has something
  bool rated_ = false;   // its drafts come with chances

  // While drafts do not pay, a probe now and then checks one token for each sequence.
  int probe_gap_;
  int idle_steps_ = 0;
  int64_t probe_end_ = 0;  // a head's draft comes a step late, so a probe lasts for two
  float surprise_ = 0;     // since the last probe began: passes beyond those expected, less a margin
};

}  // namespace replisome::engine
