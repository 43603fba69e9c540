#include <gmock/gmock.h>

#include "tests/cuda/engine/support.h"
#include "tests/engine/speculation/support.h"

// With `deterministic`, tokens, log-probabilities and logits are those of plain decoding, bit for bit.
namespace replisome::engine {
namespace {

/// Nine sequences, which are padded to ten, with every way to sample. One crosses a page's edge.
std::vector<GenerateRequest> nine_requests(int64_t tokens) {
  const std::vector<GenerateRequest> ways = mixed_requests(tokens);
  std::vector<GenerateRequest> requests;
  for (size_t i = 0; i < 9; ++i) {
    GenerateRequest& request = requests.emplace_back(ways[i % ways.size()]);
    request.prompt = dna(i == 3 ? 60 : 1 + 2 * i, 100 * i);
    request.seed = i;
  }
  return requests;
}

EngineOptions for_nine(const std::string& fixture) {
  EngineOptions options = on_gpu(fixture, true);
  options.max_batch = 10;
  return options;
}

TEST(CudaSpeculation, AnAdversaryChangesNothing) {
  EngineOptions options = on_gpu("tiny-ecoli", true);
  options.max_batch = 1;
  const std::vector<GenerateRequest> requests = {{.prompt = "GAT", .max_new_tokens = 7, .seed = 1}};
  const auto plain = answers_of(options, requests);
  Adversary::join(options, requests, plain, [](int made) { return Adversary::Move{made % 3, 2}; });
  SteppedEngine engine(options);
  EXPECT_EQ(answers_of(engine, requests), plain);
  EXPECT_GT(engine->load().accepted_tokens, 0);
  EXPECT_GT(engine->load().drafted_tokens, engine->load().accepted_tokens);
}

TEST(SlowCudaSpeculation, EveryCountOfAcceptedTokensLeavesTheStateRight) {
  constexpr int kLongest = kernels::kWidestWindow - 1;
  constexpr int kAccepted = kLongest * (kLongest + 1) / 2;
  for (const char* model : {"tiny-ecoli", "llama-dna"}) {
    const std::vector<GenerateRequest> requests = {
        {.prompt = dna(5), .max_new_tokens = kAccepted + kLongest + 5, .seed = 3, .ignore_eos = true}};
    EngineOptions options = on_gpu(model, true);
    const auto plain = answers_of(options, requests);
    options.draft_tokens = kLongest;
    Adversary::join(options, requests, plain, [right = -1](int /*made*/) mutable {
      return ++right <= kLongest ? Adversary::Move{right, kLongest - right} : Adversary::Move{};
    });
    SteppedEngine engine(options);
    EXPECT_EQ(answers_of(engine, requests), plain) << model;
    EXPECT_EQ(engine->load().accepted_tokens, kAccepted) << model;
  }
}

TEST(SlowCudaSpeculation, NarrowWeightsAndPagesAndHoppersSumChangeNothing) {
  EngineOptions narrow = on_gpu("llama-dna", true);
  narrow.precision = Precision::kFp8;
  narrow.kv_precision = KvPrecision::kFp8;
  for (EngineOptions options : {narrow, on_gpu("random-fp8", true)}) {
    std::vector<GenerateRequest> requests = nine_requests(12);
    requests.resize(4);
    options.max_batch = 4;
    const auto plain = answers_of(options, requests);
    Adversary::join(options, requests, plain, at_random(7));
    SteppedEngine engine(options);
    EXPECT_EQ(answers_of(engine, requests), plain) << options.model;
    EXPECT_GT(engine->load().accepted_tokens, 8);
  }
}

// The default mode, whose steps of over 16 rows go through the library.
TEST(SlowCudaSpeculation, WithoutDeterminismTheLogProbabilitiesMeetTheTolerance) {
  EngineOptions options = drafting(on_gpu("tiny-ecoli"), "tiny-ecoli", 5);
  options.max_batch = 4;
  std::vector<GenerateRequest> requests = nine_requests(20);
  requests.resize(4);
  SteppedEngine engine(options);
  const std::vector<Answer> answers = answers_of(engine, requests);
  std::vector<float> actual;
  std::vector<float> expected;
  for (size_t i = 0; i < requests.size(); ++i) {
    ASSERT_EQ(answers[i].ids.size(), requests[i].max_new_tokens) << answers[i].failure;
    const std::vector<float> whole = logprobs_on_cpu("tiny-ecoli", requests[i], answers[i]);
    actual.insert(actual.end(), answers[i].logprobs.begin(), answers[i].logprobs.end());
    expected.insert(expected.end(), whole.begin(), whole.end());
  }
  EXPECT_LE(mean_distance(actual, expected),
            1.5 * testing::read_fixture("tiny-ecoli").sequences.at("short").bf16_noise);
  EXPECT_GT(engine->load().accepted_tokens, 40);
}

struct ModelAndDrafter {
  const char* model;
  const char* draft;
};

class SlowCudaDrafter : public ::testing::TestWithParam<ModelAndDrafter> {};

TEST_P(SlowCudaDrafter, ChangesNothingInAPaddedBatchWithGraphsOrWithout) {
  const auto requests = nine_requests(6);
  const auto plain = answers_of(for_nine(GetParam().model), requests);
  std::vector<std::pair<uint64_t, uint64_t>> tallies;
  for (const bool graphs : {true, false}) {
    EngineOptions options = drafting(for_nine(GetParam().model), GetParam().draft, 4);
    options.cuda_graphs = graphs;
    SteppedEngine engine(options);
    EXPECT_EQ(answers_of(engine, requests), plain) << graphs;
    EXPECT_GT(engine->load().drafted_tokens, 20);
    tallies.emplace_back(engine->load().drafted_tokens, engine->load().accepted_tokens);
    EXPECT_TRUE(engine.empty());
  }
  EXPECT_EQ(tallies[0], tallies[1]) << "padding or a replay changed the drafts, which the output cannot show";
}

TEST_P(SlowCudaDrafter, ChangesNothingAcrossAHandoffOrAReplayInMidStream) {
  const GenerateRequest request{.prompt = dna(55), .max_new_tokens = 24, .seed = 8, .ignore_eos = true};
  const Answer plain = answers_of(on_gpu(GetParam().model, true), {request})[0];
  SteppedEngine engine(drafting(on_gpu(GetParam().model, true), GetParam().draft, 3));
  const Watch start = engine.generate(engine->prepare(request));
  engine.turns_until([&] { return start->answer.ids.size() >= 6; });
  engine->halt(start->id);
  engine.turns_until([&] { return start->halts > 0; });
  const Watch sent = engine.hand_over(start, engine->info().drafter_fingerprint);
  engine.turns_until_done(sent);
  const uint64_t drafted_before = engine->load().drafted_tokens;

  const Watch moved = engine.reserve(engine->prepare(request, start->answer.ids));
  engine.settle();
  engine.resume(moved, sent->shipment);
  engine.settle();
  EXPECT_EQ(joined(start->answer, moved->answer), plain);
  EXPECT_GT(drafted_before, 0);
  EXPECT_GT(engine->load().drafted_tokens, drafted_before);

  const Watch replayed = engine.generate(engine->prepare(request, start->answer.ids));
  engine.settle();
  EXPECT_EQ(joined(start->answer, replayed->answer), plain);
}

constexpr ModelAndDrafter kDrafters[] = {{"tiny-ecoli", "ngram"},
                                         {"tiny-ecoli", "tiny-ecoli-draft"},
                                         {"tiny-ecoli", "heads/evo2-mtp"},
                                         {"tiny-ecoli", "heads/evo2-eagle3"},
                                         {"llama-dna", "llama-dna"},
                                         {"llama-dna", "heads/llama-mtp"},
                                         {"llama-dna", "heads/llama-eagle3"}};
INSTANTIATE_TEST_SUITE_P(, SlowCudaDrafter, ::testing::ValuesIn(kDrafters));

}  // namespace
}  // namespace replisome::engine
