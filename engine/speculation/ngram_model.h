#pragma once

#include <array>
#include <optional>
#include <span>

#include "engine/speculation/draft.h"
#include "engine/speculation/ngram_dna.h"
#include "engine/speculation/ngram_text.h"
#include "kernels/batch.h"

namespace replisome::engine {

/// A variable-order model of one sequence's own tokens, which also copies from long matches.
class NgramModel {
 public:
  /// `bases` are what a restricted Sampling allows.
  NgramModel(int vocabulary, const std::array<Token, 4>& bases);

  /// Catches up with `tokens`, which only grow from call to call, by a bounded amount of work.
  void learn(std::span<const Token> tokens, int prompt_length);
  /// At most `most` tokens after `tokens`, which learn() was last given. Each is sampled with the noise that the target
  /// will use for its position; `sampling` is that of the first.
  Draft draft(std::span<const Token> tokens, kernels::Sampling sampling, int most);

 private:
  bool ends_in_dna(std::span<const Token> tokens) const;
  void learn_dna(std::span<const Token> tokens);

  std::array<Token, 4> bases_;
  TextNgrams text_;
  std::optional<DnaNgrams> dna_;  // once there has been any
  int prompt_length_ = 0;
  std::optional<kernels::Sampling> sampling_;  // of the last draft
};

}  // namespace replisome::engine
