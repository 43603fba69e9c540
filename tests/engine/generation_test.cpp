#include <gmock/gmock.h>

#include <numeric>

#include "engine/text/byte_tokenizer.h"
#include "tests/engine/direct_model.h"
#include "tests/engine/jobs.h"
#include "tests/support/fixtures.h"
#include "tests/support/numbers.h"

namespace replisome::engine {
namespace {

using ::testing::ElementsAre;

TEST(Generation, GreedyTokensEqualTheReferences) {
  for (const char* name : {"tiny-ecoli", "random-bf16"}) {
    for (const LongConv long_conv : {LongConv::kScan, LongConv::kFft}) {
      EngineOptions options = options_for(name);
      options.precision = Precision::kFp32;
      options.long_conv = long_conv;
      Engine engine(options);
      const testing::Fixture fixture = testing::read_fixture(name);
      ASSERT_EQ(fixture.greedy.size(), 8);
      for (const testing::GreedyRun& run : fixture.greedy) {
        const GenerateRequest request{.prompt = run.prompt, .max_new_tokens = 24, .temperature = 0, .ignore_eos = true};
        EXPECT_EQ(generate(engine, request).ids, run.token_ids) << name << " after " << run.prompt.size() << " tokens";
      }
    }
  }
}

TEST(Generation, DecodingEqualsAWholePassOverItsOutput) {
  Engine engine(options_for("random-bf16"));
  DirectModel model(options_for("random-bf16").model, {});
  for (const int length : {1, 2, 4, 64, 200}) {
    const Answer answer = generate(engine, {.prompt = dna(length), .max_new_tokens = 140, .ignore_eos = true});
    std::vector<Token> tokens = tokenize(dna(length));
    tokens.insert(tokens.end(), answer.ids.begin(), answer.ids.end());
    const std::vector<float> whole = model.logprobs(tokens);
    EXPECT_THAT(answer.logprobs,
                ::testing::Pointwise(::testing::FloatNear(2e-6), std::vector(whole.end() - 140, whole.end())));
    std::vector<int64_t> positions(140);
    std::iota(positions.begin(), positions.end(), length);
    EXPECT_EQ(answer.positions, positions);
    EXPECT_EQ(answer.finish, FinishReason::kLength);
  }
}

std::vector<GenerateRequest> ragged_requests(testing::Random& random, int count) {
  std::vector<GenerateRequest> requests;
  for (int i = 0; i < count; ++i) {
    requests.push_back({.prompt = dna(random.between(1, 200), random.between(0, 5000)),
                        .max_new_tokens = random.between(1, 180),
                        .temperature = random.uniform(0.3, 1.5),
                        .top_k = random.between(0, 6),
                        .top_p = random.between(0, 1) * 0.9,
                        .min_p = random.between(0, 1) * 0.05,
                        .seed = random.generator()(),
                        .dna_only = i % 3 == 0});
  }
  return requests;
}

TEST(Generation, CompanionsChunksThreadsAndPreemptionChangeNoBit) {
  testing::Random random(1);
  for (const char* name : {"tiny-ecoli", "random-bf16", "random-fp8"}) {
    const std::vector<GenerateRequest> requests = ragged_requests(random, 12);
    EngineOptions options = options_for(name);
    options.threads = 1;
    Engine alone(options);
    std::vector<Answer> expected;
    for (const GenerateRequest& request : requests) expected.push_back(generate(alone, request));

    for (int trial = 0; trial < 4; ++trial) {
      const bool tight = trial % 2 == 1;
      options.threads = random.between(2, 4);
      options.prefill_chunk = random.between(1, 150);
      options.max_batch = random.between(3, 12);
      options.cache_bytes = tight ? 4 * alone.info().slot_bytes + 7 * alone.info().page_bytes : 64 << 20;
      Engine engine(options);
      EXPECT_EQ(generate_together(engine, requests), expected) << name << ", trial " << trial;
      EXPECT_EQ(engine.load().preemptions > 0, tight) << name << ", trial " << trial;
      EXPECT_EQ(engine.load().pages_in_use + engine.load().slots_in_use + engine.load().running, 0);
    }
  }
}

TEST(Generation, SeedsDiffer) {
  Engine engine(options_for("tiny-ecoli"));
  EXPECT_NE(generate(engine, {.prompt = "ACGT", .seed = 1}).ids, generate(engine, {.prompt = "ACGT", .seed = 2}).ids);
}

TEST(Generation, FirstTokensFollowTheModelsProbabilitiesWithMixedParameters) {
  constexpr int kDraws = 1500;
  const std::vector<float> logits = DirectModel(options_for("tiny-ecoli").model, {}).logits(tokenize("GAT"));
  const std::vector<double> temperatures = {1, 0.2};
  std::vector<GenerateRequest> requests;
  for (uint64_t i = 0; i < 2 * kDraws; ++i) {
    requests.push_back({.prompt = "GAT", .max_new_tokens = 1, .temperature = temperatures[i % 2], .seed = i});
  }
  Engine engine(options_for("tiny-ecoli"));
  const std::vector<Answer> answers = generate_together(engine, requests);
  for (size_t kind = 0; kind < 2; ++kind) {
    const auto weight = [&](Token id) {
      return std::exp(logits[2 * Evo2Config::kVocabulary + id] / temperatures[kind]);
    };
    for (const Token base : kBases) {
      const double p = weight(base) / (weight('A') + weight('C') + weight('G') + weight('T'));
      int count = 0;
      for (size_t i = kind; i < answers.size(); i += 2) count += answers[i].ids[0] == base ? 1 : 0;
      EXPECT_NEAR(count, kDraws * p, 4 * std::sqrt(kDraws * p * (1 - p))) << static_cast<char>(base);
    }
  }
}

TEST(Generation, DnaOnlySamplesBases) {
  Engine engine(options_for("random-bf16"));
  GenerateRequest request{.prompt = "ACGT", .temperature = 3, .top_k = 0, .ignore_eos = true};
  EXPECT_NE(generate(engine, request).text.find_first_not_of("ACGT"), std::string::npos);
  request.dna_only = true;
  EXPECT_THAT(generate(engine, request).text, ::testing::MatchesRegex("[ACGT]{100}"));
}

TEST(Generation, AStopStringEndsTheTextAndIsLeftOut) {
  Engine engine(options_for("tiny-ecoli"));
  GenerateRequest request{.prompt = dna(50), .max_new_tokens = 300, .seed = 5};
  const std::string whole = generate(engine, request).text;
  const size_t stop = whole.find("TAA");
  ASSERT_LT(stop, 297);
  request.stop = {"NNN", "taa"};
  const Answer stopped = generate(engine, request);
  EXPECT_EQ(stopped.text, whole.substr(0, stop));
  EXPECT_EQ(stopped.ids.size(), stop + 3);
  EXPECT_EQ(stopped.finish, FinishReason::kStop);

  request.max_new_tokens = static_cast<int64_t>(stop) + 2;
  EXPECT_EQ(generate(engine, request).text, whole.substr(0, stop + 2)) << "text that was held back is released";
}

TEST(Generation, EndOfDocumentStopsUnlessIgnored) {
  Engine engine(options_for("random-bf16"));
  GenerateRequest request{.prompt = "A", .max_new_tokens = 2, .temperature = 100, .top_k = 0, .ignore_eos = true};
  while (generate(engine, request).ids[0] != kEndOfDocument) ++request.seed;
  EXPECT_EQ(generate(engine, request).ids.size(), 2);
  request.ignore_eos = false;
  const Answer answer = generate(engine, request);
  EXPECT_THAT(answer.ids, ElementsAre(kEndOfDocument));
  EXPECT_EQ(answer.text, "");
  EXPECT_EQ(answer.finish, FinishReason::kStop);
}

TEST(Generation, CaseIsIgnoredUnlessKept) {
  Engine engine(options_for("tiny-ecoli"));
  const Answer upper = generate(engine, {.prompt = "|D__BACTERIA;P__X|ACGT"});
  EXPECT_EQ(generate(engine, {.prompt = "|d__Bacteria;p__x|acGT"}), upper);
  EXPECT_NE(generate(engine, {.prompt = "|d__Bacteria;p__x|acGT", .keep_case = true}), upper);
}

TEST(Generation, CancellingInAnyPhaseFreesTheRoomAndHarmsNoOther) {
  EngineOptions options = options_for("tiny-ecoli");
  options.max_batch = 3;
  options.prefill_chunk = 16;
  Engine engine(options);
  const GenerateRequest kept{.prompt = dna(90), .max_new_tokens = 200};
  const Answer expected = generate(engine, kept);

  const Inbox decoding;
  const Inbox survivor;
  const Inbox others;
  const JobId first = engine.generate(engine.prepare({.prompt = "A", .max_new_tokens = 30000}), decoding.callback());
  decoding.next();
  engine.generate(engine.prepare(kept), survivor.callback());
  const JobId prefilling =
      engine.generate(engine.prepare({.prompt = dna(9000), .max_new_tokens = 20000}), others.callback());
  const JobId waiting = engine.generate(engine.prepare({.prompt = "C", .max_new_tokens = 30000}), others.callback());
  for (int token = 0; token < 20; ++token) decoding.next();
  for (const JobId job : {waiting, prefilling, first, first}) engine.cancel(job);
  EXPECT_EQ(read_answer(survivor), expected);
  EXPECT_TRUE(becomes_idle(engine));
}

}  // namespace
}  // namespace replisome::engine
