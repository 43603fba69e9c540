#include "engine/speculation/ngram_text.h"

#include <cmath>

#include "kernels/noise.h"
#include "kernels/sampling.h"

namespace replisome::engine {
namespace {

constexpr std::array<int, 3> kTextOrders = {1, 3, 8};
constexpr int kMostVoters = kTextOrders.size() * NgramIndex::kWays;
constexpr int kFewIds = 32;  // up to here, each id has a fair chance

// Fitted to what a small instruction-tuned Llama writes.
constexpr float kLengthPower = 1.5F;
constexpr float kUnseenWeight = 2.5F;  // the vote for all that did not come up
constexpr float kNoiseWeight = 0.3F;   // below 1, since the target is far surer than the votes are
constexpr float kUnseenNoise = 0.7F;
constexpr float kHottestText = 2;

struct Vote {
  Token token;
  float weight;
};

}  // namespace

TextNgrams::TextNgrams(int vocabulary) : vocabulary_(vocabulary), index_(kTextOrders) {}

NgramGuess TextNgrams::guess(const NgramContext& context, const kernels::Sampling& sampling) const {
  std::array<Vote, kMostVoters + kFewIds> votes{};
  int candidates = 0;
  const auto vote = [&](Token token, float weight) {
    const auto found = std::ranges::find(votes.begin(), votes.begin() + candidates, token, &Vote::token);
    if (found == votes.begin() + candidates) votes[candidates++] = {token, 0};
    found->weight += weight;
  };

  std::array<int, kMostVoters> voters{};
  int voted = 0;
  for (const int order : kTextOrders) {
    for (const int place : index_.find(context, order)) {
      const int length = NgramIndex::match_length(context, place);
      if (length < order || std::ranges::find(voters, place) != voters.end()) continue;
      voters[voted++] = place;
      vote(context[place], std::pow(static_cast<float>(length), kLengthPower));
    }
  }
  const bool few_ids = vocabulary_ <= kFewIds;
  for (Token id = 0; few_ids && id < vocabulary_; ++id) vote(id, kUnseenWeight);

  // The target's filters are left out: votes do not say where a token ranks among all ids.
  const float temperature = kernels::is_greedy(sampling) ? 0 : std::min(sampling.temperature, kHottestText);
  const float noise_weight = few_ids ? temperature : temperature * kNoiseWeight;
  float total = few_ids ? 0 : kUnseenWeight;
  Vote best{0, 0};
  for (Vote& candidate : std::span(votes).first(candidates)) {
    if (noise_weight > 0) {
      const auto noise = static_cast<float>(kernels::gumbel_noise(sampling.seed, sampling.position, candidate.token));
      candidate.weight *= std::exp(noise_weight * (noise - kUnseenNoise));
    }
    total += candidate.weight;
    if (candidate.weight > best.weight) best = candidate;
  }
  return {best.token, best.weight / total};
}

}  // namespace replisome::engine
