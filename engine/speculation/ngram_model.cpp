#include "engine/speculation/ngram_model.h"

#include <algorithm>

namespace replisome::engine {
namespace {

constexpr size_t kTokensThatTellDna = 16;
constexpr float kLeastDraftChance = 0.03F;  // that a token and all before it pass

}  // namespace

NgramModel::NgramModel(int vocabulary, const std::array<Token, 4>& bases) : bases_(bases), text_(vocabulary) {}

void NgramModel::learn(std::span<const Token> tokens, int prompt_length) {
  prompt_length_ = prompt_length;
  if (ends_in_dna(tokens)) {
    learn_dna(tokens);
  } else {
    text_.learn(tokens);
  }
}

Draft NgramModel::draft(std::span<const Token> tokens, kernels::Sampling sampling, int most) {
  sampling_ = sampling;
  Draft draft;
  if (most <= 0) return draft;
  const bool dna = sampling.restricted != 0 || ends_in_dna(tokens);
  if (dna) learn_dna(tokens);
  DnaNgrams::Cursor cursor = dna ? dna_->cursor() : DnaNgrams::Cursor{};

  for (float chance = 1; draft.size() < most; ++sampling.position) {
    const NgramContext context{tokens, draft.tokens};
    const NgramGuess guess = dna ? dna_->guess(context, cursor, sampling) : text_.guess(context, sampling);
    chance *= guess.chance;
    if (chance < kLeastDraftChance) break;
    draft.tokens.reserve(most);
    draft.chances.reserve(most);
    draft.tokens.push_back(guess.token);
    draft.chances.push_back(guess.chance);
    if (dna) dna_->advance({tokens, draft.tokens}, cursor);
  }
  return draft;
}

bool NgramModel::ends_in_dna(std::span<const Token> tokens) const {
  const auto last = tokens.last(std::min(tokens.size(), kTokensThatTellDna));
  const auto bases = std::ranges::count_if(last, [&](Token token) { return std::ranges::count(bases_, token) == 1; });
  return 4 * bases > 3 * std::ssize(last);
}

void NgramModel::learn_dna(std::span<const Token> tokens) {
  if (!dna_) dna_.emplace(bases_);
  dna_->learn(tokens, prompt_length_, sampling_);
}

}  // namespace replisome::engine
