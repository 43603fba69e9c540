#include "engine/speculation/ngram_dna.h"

#include <cmath>
#include <functional>
#include <numeric>

#include "kernels/noise.h"
#include "kernels/sampling.h"

namespace replisome::engine {
namespace {

struct DnaTable {
  int order;
  int phases;      // 3 if it tells the places in a codon apart
  float variance;  // of a logit, at first
  float drift;     // the share of that which comes back with each use
};

constexpr std::array<DnaTable, 10> kDnaTables = {{
    {0, 1, 0.02F, 0.003F},
    {1, 1, 0.02F, 0.003F},
    {2, 1, 0.02F, 0.003F},
    {3, 1, 0.01F, 0.003F},
    {4, 1, 0.005F, 0.003F},
    {5, 1, 0.003F, 0.003F},
    {0, 3, 0.02F, 0.02F},
    {1, 3, 0.03F, 0.02F},
    {2, 3, 0.03F, 0.02F},
    {3, 3, 0.005F, 0.02F},
}};

constexpr int kBasesEachCall = 2048;
constexpr float kFirstSharpness = 3;
constexpr float kSharpnessStep = 0.02F;
constexpr float kLeastSharpness = 0.5F;
constexpr float kMostSharpness = 30;
constexpr float kMostSharpnessSlope = 3;
constexpr float kHottest = 100;
constexpr float kFilteredNoise = -20;

constexpr std::array<int, 1> kCopySeed = {12};  // bases that must agree to start a copy
constexpr int kEvidenceEachGrade = 4;
constexpr int kEvidenceOfMiss = 4;
constexpr int kLeastEvidence = 8;
constexpr std::array<float, 9> kFirstCopyLogits = {0, 0, 0.3F, 0.6F, 1.5F, 2.5F, 3, 3.5F, 4.5F};
constexpr float kCopyVariance = 0.3F;

constexpr int terms_in(const DnaTable& table) { return table.phases << (2 * table.order); }

/// Calls `use` with each table and the number of its term that applies.
template <typename Use>
void for_each_term(uint32_t history, int position, Use use) {
  int first = 0;
  for (const DnaTable& table : kDnaTables) {
    const int contexts = 1 << (2 * table.order);
    use(table, first + (table.phases == 1 ? 0 : position % 3) * contexts + static_cast<int>(history & (contexts - 1)));
    first += terms_in(table);
  }
}

std::array<float, 4> shares_of(std::array<float, 4> scores, float sharpness) {
  const float best = std::ranges::max(scores);
  float total = 0;
  for (float& score : scores) total += score = std::exp(sharpness * (score - best));
  for (float& score : scores) score /= total;
  return scores;
}

/// The lowest of `logits` that the filters keep.
float least_kept(std::array<float, 4> logits, const kernels::Sampling& sampling) {
  std::ranges::sort(logits, std::greater());
  const float least = kernels::least_logit(sampling, logits[0]);
  int kept = kernels::has_top_k(sampling, 4) ? sampling.top_k : 4;
  while (logits[kept - 1] < least) --kept;
  if (kernels::has_top_p(sampling)) {
    const auto shares = shares_of(logits, 1 / sampling.temperature);
    const auto first = [&](int count) { return std::accumulate(shares.begin(), shares.begin() + count, 0.0F); };
    const float enough = sampling.top_p * first(kept);
    while (kept > 1 && first(kept - 1) >= enough) --kept;
  }
  return logits[kept - 1];
}

}  // namespace

DnaNgrams::DnaNgrams(const std::array<Token, 4>& bases)
    : bases_(bases), index_(kCopySeed), sharpness_(kFirstSharpness) {
  static_assert(kDnaTables.size() == kTables && kFirstCopyLogits.size() == kCopyGrades);
  for (const DnaTable& table : kDnaTables) terms_.insert(terms_.end(), terms_in(table), {.variance = table.variance});
  for (int grade = 0; grade < kCopyGrades; ++grade) copying_[grade] = {kFirstCopyLogits[grade], kCopyVariance};
}

void DnaNgrams::learn(std::span<const Token> tokens, int prompt_length,
                      const std::optional<kernels::Sampling>& sampling) {
  index_.catch_up(tokens);
  const int size = static_cast<int>(tokens.size());
  if (size - learned_ > kBasesEachCall) {
    learned_ = size - kBasesEachCall;
    cursor_ = {};
  }
  for (; learned_ < size; ++learned_) {
    if (const int base = base_of(tokens[learned_]); base >= 0) {
      learn_base({tokens.first(learned_)}, base, sampling && learned_ >= prompt_length ? &*sampling : nullptr);
    }
    advance({tokens.first(learned_ + 1)}, cursor_);
  }
}

NgramGuess DnaNgrams::guess(const NgramContext& context, const Cursor& cursor,
                            const kernels::Sampling& sampling) const {
  const Four chances = shares_of(with_noise(logits(context, cursor), sampling, sampling.position), sharpness_);
  const auto best = std::ranges::max_element(chances);
  return {bases_[best - chances.begin()], *best};
}

void DnaNgrams::advance(const NgramContext& context, Cursor& cursor) const {
  const Token token = context[context.size() - 1];
  cursor.history = cursor.history << 2 | std::max(0, base_of(token));
  if (cursor.source > 0) {
    const bool agrees = context[cursor.source++] == token;
    cursor.evidence = std::min(cursor.evidence + (agrees ? 1 : -kEvidenceOfMiss), NgramIndex::kLongestMatch);
    if (cursor.evidence < kLeastEvidence) cursor.source = cursor.evidence = 0;
  }
  if (cursor.evidence == NgramIndex::kLongestMatch) return;
  for (const int place : index_.find(context, kCopySeed[0])) {
    if (place >= context.size()) continue;  // the index is ahead of learn()
    const int length = NgramIndex::match_length(context, place);
    if (length < kCopySeed[0] || length <= cursor.evidence) continue;
    cursor.source = place;
    cursor.evidence = length;
  }
}

int DnaNgrams::base_of(Token token) const {
  const auto found = std::ranges::find(bases_, token);
  return found == bases_.end() ? -1 : static_cast<int>(found - bases_.begin());
}

int DnaNgrams::copied_base(const NgramContext& context, const Cursor& cursor) const {
  return cursor.source > 0 ? base_of(context[cursor.source]) : -1;
}

DnaNgrams::Four DnaNgrams::logits(const NgramContext& context, const Cursor& cursor) const {
  Four sum{};
  for_each_term(cursor.history, context.size(), [&](const DnaTable&, int term) {
    for (int base = 0; base < 4; ++base) sum[base] += terms_[term].logits[base];
  });
  if (const int base = copied_base(context, cursor); base >= 0) {
    sum[base] += copying_[cursor.evidence / kEvidenceEachGrade].value;
  }
  return sum;
}

// The target draws the base for which this is highest.
DnaNgrams::Four DnaNgrams::with_noise(Four logits, const kernels::Sampling& sampling, int position) const {
  if (kernels::is_greedy(sampling)) return logits;
  const float temperature = std::min(sampling.temperature, kHottest);
  const float least = least_kept(logits, sampling);
  for (int base = 0; base < 4; ++base) {
    const auto noise = static_cast<float>(kernels::gumbel_noise(sampling.seed, position, bases_[base]));
    logits[base] += temperature * (logits[base] < least ? kFilteredNoise : noise);
  }
  return logits;
}

// A base of the prompt is a draw from the softmax of the logits. A generated one won against noise that is known, which
// says much more about them, at any temperature. Each term takes a Newton step in proportion to its variance.
void DnaNgrams::learn_base(const NgramContext& context, int base, const kernels::Sampling* sampling) {
  const int position = context.size();
  Four scores = logits(context, cursor_);
  if (sampling != nullptr) scores = with_noise(scores, *sampling, position);
  const float sharpness = sampling != nullptr ? sharpness_ : 1;
  const Four shares = shares_of(scores, sharpness);

  Four slopes{};
  float curvature = 0;  // in one direction, on average over the three that matter
  float mean_score = 0;
  for (int i = 0; i < 4; ++i) {
    slopes[i] = sharpness * ((i == base ? 1.0F : 0.0F) - shares[i]);
    curvature += sharpness * sharpness * shares[i] * (1 - shares[i]) / 3;
    mean_score += shares[i] * scores[i];
  }
  float variance = 0;
  for_each_term(cursor_.history, position, [&](const DnaTable&, int term) { variance += terms_[term].variance; });
  const float damping = 1 / (1 + variance * curvature);

  for_each_term(cursor_.history, position, [&](const DnaTable& table, int number) {
    Term& term = terms_[number];
    const float step = term.variance * damping;
    for (int i = 0; i < 4; ++i) term.logits[i] += step * slopes[i];
    term.variance += table.drift * (table.variance - term.variance) - term.variance * step * curvature;
  });
  if (const int copied = copied_base(context, cursor_); copied >= 0) {
    Weight& copying = copying_[cursor_.evidence / kEvidenceEachGrade];
    copying.value += copying.variance * damping * slopes[copied];
  }
  if (sampling != nullptr) {
    const float slope = std::clamp(sharpness * (scores[base] - mean_score), -kMostSharpnessSlope, kMostSharpnessSlope);
    sharpness_ = std::clamp(sharpness_ * (1 + kSharpnessStep * slope), kLeastSharpness, kMostSharpness);
  }
}

}  // namespace replisome::engine
