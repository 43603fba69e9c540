#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include "engine/speculation/ngram_model.h"
#include "kernels/noise.h"

namespace replisome::engine {
namespace {

constexpr std::array<Token, 4> kByteBases = {'A', 'C', 'G', 'T'};
constexpr int kByteVocabulary = 512;
constexpr int kLargestVocabulary = 262144;
constexpr kernels::Sampling kGreedily{.temperature = 0};

using TokenList = std::vector<Token>;
/// A target: the probabilities of some ids, after these tokens.
using NextOdds = std::function<std::vector<std::pair<Token, double>>(const TokenList&)>;

TokenList random_bases(int count, unsigned seed) {
  std::mt19937 random(seed);
  TokenList tokens(count);
  for (Token& token : tokens) token = kByteBases[random() % 4];
  return tokens;
}

TokenList random_words(int count, unsigned seed) {
  std::mt19937 random(seed);
  TokenList tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(100 + random() % (kLargestVocabulary - 100));
  return tokens;
}

TokenList part_of(const TokenList& tokens, int first, int count) {
  return {tokens.begin() + first, tokens.begin() + first + count};
}

void repeat_part(TokenList& tokens, int first, int count) {
  for (int i = first; i < first + count; ++i) tokens.push_back(tokens[i]);
}

std::vector<std::pair<Token, double>> base_odds(const std::array<double, 4>& odds) {
  return {{'A', odds[0]}, {'C', odds[1]}, {'G', odds[2]}, {'T', odds[3]}};
}

TokenList generated_after(TokenList tokens, int count, const NextOdds& target, const kernels::Sampling& sampling) {
  for (int i = 0; i < count; ++i) {
    auto odds = target(tokens);
    std::ranges::stable_sort(odds, std::greater(), &std::pair<Token, double>::second);
    if (sampling.top_k > 0) odds.resize(sampling.top_k);
    const double best = odds[0].second;
    std::erase_if(odds, [&](const auto& id) { return id.second < sampling.min_p * best; });
    tokens.push_back(std::ranges::max(odds, {}, [&](const auto& id) {
                       return std::log(id.second) / sampling.temperature +
                              kernels::gumbel_noise(sampling.seed, static_cast<int>(tokens.size()), id.first);
                     }).first);
  }
  return tokens;
}

struct DraftRecord {
  double tried = 0;
  double passed = 0;
  double promised = 0;

  double rate() const { return passed / tried; }
};

/// A drafted token is accepted exactly when it is the one that plain decoding gave.
DraftRecord replay_drafts(const TokenList& output, int prompt_length, kernels::Sampling sampling,
                          int vocabulary = kByteVocabulary) {
  NgramModel model(vocabulary, kByteBases);
  DraftRecord record;
  for (int known = prompt_length + 1; known < std::ssize(output); ++known) {
    const auto tokens = std::span(output).first(known);
    model.learn(tokens, prompt_length);
    sampling.position = known;
    const Draft draft = model.draft(tokens, sampling, std::min<int>(7, std::ssize(output) - known));
    for (int depth = 0; depth < draft.size(); ++depth) {
      ++record.tried;
      record.promised += draft.chances.at(depth);
      if (draft.tokens[depth] != output[known]) break;
      ++record.passed;
      ++known;
    }
  }
  return record;
}

DraftRecord drafts_for(const NextOdds& target, const kernels::Sampling& sampling) {
  return replay_drafts(generated_after(random_bases(20, 1), 3000, target, sampling), 20, sampling);
}

Draft first_draft(const TokenList& tokens, kernels::Sampling sampling, int most, int calls_to_learn = 1) {
  NgramModel model(kLargestVocabulary, kByteBases);
  for (int call = 0; call < calls_to_learn; ++call) model.learn(tokens, static_cast<int>(tokens.size()));
  sampling.position = static_cast<int>(tokens.size());
  return model.draft(tokens, sampling, most);
}

TEST(NgramModel, SharesTheTargetsNoiseOnAFlatDistribution) {
  const NextOdds target = [](const TokenList&) { return base_odds({0.4, 0.3, 0.2, 0.1}); };
  // The likeliest base alone would pass 53%, 40% and 33% of the time.
  for (const float temperature : {0.5F, 1.0F, 2.0F}) {
    const DraftRecord record = drafts_for(target, {.seed = 5, .temperature = temperature});
    EXPECT_GT(record.rate(), 0.85) << temperature;
    EXPECT_NEAR(record.promised / record.tried, record.rate(), 0.03) << temperature;
  }
  const TokenList output = generated_after(random_bases(20, 1), 3000, target, {.seed = 5});
  EXPECT_LT(replay_drafts(output, 20, {.seed = 6}).rate(), 0.45);
}

TEST(NgramModel, FollowsTheRequestsFilters) {
  const NextOdds target = [](const TokenList&) { return base_odds({0.15, 0.35, 0.4, 0.1}); };
  EXPECT_GT(drafts_for(target, {.seed = 2, .top_k = 2}).rate(), 0.9);
  EXPECT_GT(drafts_for(target, {.seed = 2, .min_p = 0.6F}).rate(), 0.9);
  // Top-p 0.6 keeps the same two.
  const TokenList output = generated_after(random_bases(20, 1), 3000, target, {.seed = 2, .top_k = 2});
  EXPECT_GT(replay_drafts(output, 20, {.seed = 2, .top_p = 0.6F}).rate(), 0.9);
}

TEST(NgramModel, LearnsContextsAndThePlaceInACodon) {
  const auto favouring = [](size_t base) {
    std::array<double, 4> odds = {0.1, 0.1, 0.1, 0.1};
    odds[base % 4] = 0.7;
    return base_odds(odds);
  };
  // Even odds would pass about half of the time.
  EXPECT_GT(drafts_for([&](const TokenList& tokens) { return favouring(tokens.size() % 3); }, {}).rate(), 0.9);
  const auto by_context = [&](const TokenList& tokens) {
    return favouring(tokens.end()[-1] / 2 + tokens.end()[-2] / 2);
  };
  EXPECT_GT(drafts_for(by_context, {}).rate(), 0.85);
}

TEST(NgramModel, CopiesARepeatOfDnaThroughItsMutations) {
  const TokenList prompt = [] {
    TokenList tokens = random_bases(3000, 2);
    repeat_part(tokens, 500, 24);
    return tokens;
  }();
  const NextOdds target = [&](const TokenList& tokens) {
    auto odds = base_odds({0.015, 0.015, 0.015, 0.015});
    std::ranges::find(odds, tokens[tokens.size() - 2500], &std::pair<Token, double>::first)->second = 0.955;
    return odds;
  };
  const TokenList output = generated_after(prompt, 1000, target, {.seed = 8});
  ASSERT_NE(part_of(output, 3024, 1000), part_of(output, 524, 1000));
  EXPECT_GT(replay_drafts(output, 3024, {.seed = 8}).rate(), 0.95);
}

TEST(NgramModel, CopiesTheLongestMatchOfTextRatherThanTheLatest) {
  TokenList tokens = random_words(400, 3);
  for (int decoy = 0; decoy < 6; ++decoy) {
    repeat_part(tokens, 109, 3);
    tokens.push_back(200 + decoy);
  }
  repeat_part(tokens, 100, 12);
  const Draft draft = first_draft(tokens, kGreedily, 7);
  EXPECT_EQ(draft.tokens, part_of(tokens, 112, 7));
  EXPECT_EQ(first_draft(tokens, kGreedily, 2).tokens, part_of(tokens, 112, 2));
}

TEST(NgramModel, ADraftRunsOnThroughAShortPeriod) {
  for (TokenList tokens : {random_words(3, 4), TokenList{'C', 'A', 'G'}}) {
    repeat_part(tokens, 0, 45);
    EXPECT_EQ(first_draft(tokens, kGreedily, 15).tokens, part_of(tokens, 0, 15));
  }
}

TEST(NgramModel, DraftsNothingForTextWithoutAMatch) {
  for (const int count : {0, 1, 500}) EXPECT_EQ(first_draft(random_words(count, 5), {}, 7).size(), 0);
}

TEST(NgramModel, ARestrictedRequestGetsOnlyBases) {
  TokenList tokens = random_words(50, 6);
  repeat_part(tokens, 0, 20);
  const Draft draft = first_draft(tokens, {.restricted = 1}, 7);
  ASSERT_GT(draft.size(), 0);
  for (const Token token : draft.tokens) EXPECT_EQ(std::ranges::count(kByteBases, token), 1);
}

TEST(NgramModel, EveryIdOfASmallVocabularyHasAChance) {
  const NextOdds target = [](const TokenList&) {
    std::vector<std::pair<Token, double>> odds;
    for (Token id = 0; id < 8; ++id) odds.emplace_back(id, 0.125);
    return odds;
  };
  EXPECT_GT(replay_drafts(generated_after({0}, 1000, target, {}), 1, {}, 8).rate(), 0.6);
}

TEST(NgramModel, DraftedTokensAreNotLearned) {
  TokenList words = random_words(60, 7);
  repeat_part(words, 0, 60);
  for (const TokenList& tokens : {random_bases(120, 7), words}) {
    NgramModel busy(kLargestVocabulary, kByteBases);
    NgramModel idle(kLargestVocabulary, kByteBases);
    for (int known = 1; known <= 100; ++known) {
      for (NgramModel* model : {&busy, &idle}) {
        model->learn(std::span(tokens).first(known), 10);
        model->draft(std::span(tokens).first(known), {.position = known}, model == &busy ? 15 : 0);
      }
    }
    const Draft expected = idle.draft(std::span(tokens).first(100), {.position = 100}, 7);
    const Draft draft = busy.draft(std::span(tokens).first(100), {.position = 100}, 7);
    ASSERT_GT(expected.size(), 0);
    EXPECT_EQ(draft.tokens, expected.tokens);
    EXPECT_EQ(draft.chances, expected.chances);
  }
}

TEST(NgramModel, TakesInALongPromptFromItsEndAndForgetsItsStart) {
  constexpr int kPromptTokens = 1000000;
  const TokenList prompt = random_words(kPromptTokens, 8);
  const auto copies_from = [&](int tokens_back, int calls_to_learn) {
    TokenList tokens = prompt;
    const int source = kPromptTokens - tokens_back;
    repeat_part(tokens, source, 20);
    return first_draft(tokens, kGreedily, 3, calls_to_learn).tokens == part_of(tokens, source + 20, 3);
  };
  EXPECT_TRUE(copies_from(500, 1));
  EXPECT_FALSE(copies_from(50000, 1));
  EXPECT_TRUE(copies_from(50000, 100));
  EXPECT_FALSE(copies_from(900000, 1000));
}

TEST(NgramModel, DraftsAreWellFormedWhateverTheTokensAndSettings) {
  std::mt19937 random(9);
  const auto one_of = [&](std::initializer_list<float> values) { return values.begin()[random() % values.size()]; };
  for (int round = 0; round < 100; ++round) {
    const int vocabulary = static_cast<int>(one_of({8, 32, 33, 512}));
    kernels::Sampling sampling{.seed = random(),
                               .temperature = one_of({0, 0.011F, 1, 3e38F}),
                               .min_p = one_of({0, 0.5F, 1}),
                               .top_k = static_cast<int>(one_of({0, 1, 3, 1000})),
                               .top_p = one_of({0, 1e-30F, 0.9F, 1}),
                               .restricted = round % 5 == 0 ? 1 : 0};
    NgramModel model(vocabulary, {3, 1, 0, 2});
    TokenList tokens;
    for (int step = 0; step < 40; ++step) {
      const int ids = static_cast<int>(one_of({1, 4, 4, static_cast<float>(vocabulary)}));
      for (auto count = 1 + random() % 20; count > 0; --count) tokens.push_back(static_cast<Token>(random() % ids));
      model.learn(tokens, 30);
      sampling.position = static_cast<int>(tokens.size());
      const Draft draft = model.draft(tokens, sampling, step % 16);
      ASSERT_LE(draft.size(), step % 16);
      ASSERT_EQ(draft.chances.size(), draft.tokens.size());
      for (const Token token : draft.tokens) ASSERT_TRUE(token >= 0 && token < (sampling.restricted ? 4 : vocabulary));
      for (const float chance : draft.chances) ASSERT_TRUE(chance > 0 && chance <= 1) << chance;
    }
  }
}

}  // namespace
}  // namespace replisome::engine
