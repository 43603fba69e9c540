#pragma once

#include <memory>
#include <span>

#include "engine/speculation/draft_policy.h"
#include "engine/speculation/ngram_model.h"
#include "engine/state/cache.h"
#include "kernels/batch.h"

namespace replisome::engine {

/// What a sequence keeps for its drafter on the host.
struct DraftState {
  int position = 0;         // tokens that a smaller model's state has taken in. It may lag behind the target's
  std::vector<Token> made;  // by a head, in the step that drew the last token
  std::unique_ptr<NgramModel> ngrams;
  Acceptance acceptance;
};

/// A generating sequence that is in the step being planned.
struct DraftRequest {
  std::span<const Token> tokens;  // all that are known
  int prompt_length = 0;
  int rows_end = 0;           // the position after its rows in this step, without any draft
  int prompt_rows = 0;        // those rows, if they are of a prompt or a replay
  int64_t tokens_left = 0;    // that it may yet be given
  bool decodes_here = false;  // else it is prefilled for another worker
  bool sends_state = false;   // which takes the drafter's state too, so that must reach `rows_end`
  const SequenceState* room = nullptr;
  DraftState* state = nullptr;

  int most = 0;                // tokens to draft. If any, all `tokens` but the last are in the target's state
  kernels::Sampling sampling;  // of the first
  Draft draft;
};

/// Guesses tokens for the target to check. Whatever it guesses, the output is the same.
class Drafter {
 public:
  virtual ~Drafter() = default;

  /// Called for every step, before it is launched: keeps up with the sequences, and fills in the drafts.
  virtual void draft(std::span<DraftRequest> requests) = 0;
};

}  // namespace replisome::engine
