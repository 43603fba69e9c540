#pragma once

#include <span>

#include "engine/speculation/ngram_index.h"
#include "kernels/batch.h"

namespace replisome::engine {

/// For any vocabulary: earlier places that end as the context does vote for the token after them, and the longer the
/// match, the more a vote weighs.
class TextNgrams {
 public:
  explicit TextNgrams(int vocabulary);

  void learn(std::span<const Token> tokens) { index_.catch_up(tokens); }
  /// Its chance is 0 where nothing matches.
  NgramGuess guess(const NgramContext& context, const kernels::Sampling& sampling) const;

 private:
  int vocabulary_;
  NgramIndex index_;
};

}  // namespace replisome::engine
