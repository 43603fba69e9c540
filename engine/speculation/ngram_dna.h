#pragma once

#include <array>
#include <optional>
#include <span>

#include "engine/speculation/ngram_index.h"
#include "kernels/batch.h"

namespace replisome::engine {

/// Estimates the target's logits of the four bases, as a sum of terms: one for each length of context, one for each
/// with the place in the codon, and one for the base that an earlier copy of the sequence goes on with.
class DnaNgrams {
 public:
  /// All that the model knows of the tokens before a position. A draft moves a copy of it.
  struct Cursor {
    uint32_t history = 0;  // two bits a base, the last one lowest
    int source = 0;        // the position that is being copied, or 0
    int evidence = 0;      // for it: up with each base that agrees, down with each that does not
  };

  explicit DnaNgrams(const std::array<Token, 4>& bases);

  /// `sampling`, if known, is how the tokens after the prompt were drawn.
  void learn(std::span<const Token> tokens, int prompt_length, const std::optional<kernels::Sampling>& sampling);

  const Cursor& cursor() const { return cursor_; }
  NgramGuess guess(const NgramContext& context, const Cursor& cursor, const kernels::Sampling& sampling) const;
  /// Moves past the last token of `context`.
  void advance(const NgramContext& context, Cursor& cursor) const;

 private:
  using Four = std::array<float, 4>;

  struct Term {
    Four logits{};
    float variance = 0;  // of each
  };

  struct Weight {
    float value = 0;
    float variance = 0;
  };

  static constexpr int kTables = 10;
  static constexpr int kCopyGrades = 9;

  int base_of(Token token) const;
  int copied_base(const NgramContext& context, const Cursor& cursor) const;
  Four logits(const NgramContext& context, const Cursor& cursor) const;
  Four with_noise(Four logits, const kernels::Sampling& sampling, int position) const;
  void learn_base(const NgramContext& context, int base, const kernels::Sampling* sampling);

  std::array<Token, 4> bases_;
  NgramIndex index_;
  std::vector<Term> terms_;
  std::array<Weight, kCopyGrades> copying_;  // by Cursor::evidence
  float sharpness_;                          // the better the logits are known, the higher
  Cursor cursor_;
  int learned_ = 0;
};

}  // namespace replisome::engine
