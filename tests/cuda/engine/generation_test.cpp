#include <gmock/gmock.h>

#include "tests/cuda/engine/support.h"
#include "tests/support/fixtures.h"
#include "tests/support/numbers.h"

namespace replisome::engine {
namespace {

std::vector<GenerateRequest> assorted_requests(int count) {
  testing::Random random(3);
  std::vector<GenerateRequest> requests;
  for (int i = 0; i < count; ++i) {
    // Most cross a page's edge while they decode.
    requests.push_back({.prompt = dna(i == 0 ? 1 : random.between(55, 63), random.between(0, 5000)),
                        .max_new_tokens = i == 1 ? 1 : random.between(10, 16),
                        .temperature = random.uniform(0.5, 1.5),
                        .top_k = random.between(0, 6),
                        .top_p = random.between(0, 1) * 0.9,
                        .seed = random.generator()(),
                        .ignore_eos = true});
  }
  return requests;
}

TEST(CudaGeneration, FollowsTheCpusProbabilitiesInEveryMode) {
  const std::vector<GenerateRequest> requests = assorted_requests(4);
  const double limit = 1.5 * testing::read_fixture("random-bf16").sequences.at("short").bf16_noise;
  for (const LongConv long_conv : {LongConv::kScan, LongConv::kFft}) {
    for (const bool graphs : {true, false}) {
      EngineOptions options = on_gpu("random-bf16");
      options.long_conv = long_conv;
      options.cuda_graphs = graphs;
      Engine engine(options);
      const std::vector<Answer> answers = generate_together(engine, requests);
      std::vector<float> actual;
      std::vector<float> expected;
      for (size_t i = 0; i < requests.size(); ++i) {
        ASSERT_EQ(answers[i].ids.size(), requests[i].max_new_tokens) << answers[i].failure;
        const std::vector<float> whole = logprobs_on_cpu("random-bf16", requests[i], answers[i]);
        actual.insert(actual.end(), answers[i].logprobs.begin(), answers[i].logprobs.end());
        expected.insert(expected.end(), whole.begin(), whole.end());
      }
      EXPECT_LE(mean_distance(actual, expected), limit) << engine.info().arithmetic << ", graphs " << graphs;
    }
  }
}

// More than our own product takes, so the graph holds cuBLASLt's, and a row of padding.
TEST(CudaGeneration, NineteenSequencesDecodeTogetherAsOnTheCpu) {
  EngineOptions options = on_gpu("tiny-ecoli");
  options.max_batch = 20;
  Engine engine(options);
  std::vector<GenerateRequest> requests;
  for (uint64_t i = 0; i < 19; ++i) requests.push_back({.prompt = dna(3, 50 * i), .max_new_tokens = 40, .seed = i});
  const std::vector<Answer> answers = generate_together(engine, requests);
  const double limit = 1.5 * testing::read_fixture("tiny-ecoli").sequences.at("short").bf16_noise;
  for (size_t i = 0; i < requests.size(); ++i) {
    ASSERT_EQ(answers[i].ids.size(), 40) << answers[i].failure;
    EXPECT_LE(mean_distance(answers[i].logprobs, logprobs_on_cpu("tiny-ecoli", requests[i], answers[i])), limit) << i;
  }
}

TEST(CudaGeneration, GreedyTokensEqualTheReferencesUpToTheFirstNearTie) {
  Engine engine(on_gpu("tiny-ecoli"));
  size_t compared = 0;
  for (const testing::GreedyRun& run : testing::read_fixture("tiny-ecoli").greedy) {
    const auto tie = std::find_if(run.margins.begin(), run.margins.end(), [](float margin) { return margin < 0.05; });
    const std::vector<Token> clear(run.token_ids.begin(), run.token_ids.begin() + (tie - run.margins.begin()));
    if (clear.empty()) continue;
    const auto count = static_cast<int64_t>(clear.size());
    EXPECT_EQ(generate(engine, {.prompt = run.prompt, .max_new_tokens = count, .temperature = 0}).ids, clear);
    compared += clear.size();
  }
  EXPECT_GE(compared, 20);
}

TEST(CudaGeneration, CompanionsChunksAndGraphsChangeNoBitWhenDeterministic) {
  const std::vector<GenerateRequest> requests = assorted_requests(10);
  Engine alone(on_gpu("tiny-ecoli", true));
  std::vector<Answer> expected;
  for (const GenerateRequest& request : requests) expected.push_back(generate(alone, request));

  for (const bool graphs : {true, false}) {
    EngineOptions options = on_gpu("tiny-ecoli", true);
    options.prefill_chunk = graphs ? 300 : 97;
    options.max_batch = graphs ? 10 : 6;  // nine of them are padded to ten
    options.cuda_graphs = graphs;
    Engine engine(options);
    EXPECT_EQ(generate_together(engine, requests), expected) << "graphs " << graphs;
    EXPECT_TRUE(becomes_idle(engine));
  }
}

TEST(CudaGeneration, PreemptionChangesNoBitWhenDeterministic) {
  EngineOptions options = on_gpu("tiny-ecoli", true);
  Engine roomy(options);
  options.cache_bytes = 4 * roomy.info().slot_bytes;
  Engine tight(options);
  ASSERT_EQ(tight.info().pages, 5);  // and each of these grows from two to three
  const std::vector<GenerateRequest> requests = {{.prompt = dna(120), .max_new_tokens = 14},
                                                 {.prompt = dna(127, 200), .max_new_tokens = 14}};
  EXPECT_EQ(generate_together(tight, requests), generate_together(roomy, requests));
  EXPECT_GT(tight.load().preemptions, 0);
}

// The step after a stop is already launched when the host learns of it.
TEST(CudaGeneration, NothingFollowsAStopAndItsRoomComesBack) {
  Engine engine(on_gpu("tiny-ecoli", true));
  const GenerateRequest request{.prompt = dna(20), .max_new_tokens = 30, .seed = 5};
  const Answer whole = generate(engine, request);
  GenerateRequest stopping = request;
  stopping.stop = {whole.text.substr(10, 6)};
  const size_t stop = whole.text.find(stopping.stop.front());

  const Inbox stopped;
  const Inbox beside;
  engine.generate(engine.prepare(stopping), stopped.callback());
  engine.generate(engine.prepare(request), beside.callback());
  const Answer answer = read_answer(stopped);
  EXPECT_EQ(answer.text, whole.text.substr(0, stop));
  EXPECT_EQ(answer.ids.size(), stop + 6);
  EXPECT_EQ(read_answer(beside), whole);
  EXPECT_TRUE(becomes_idle(engine));
  EXPECT_TRUE(stopped.empty());
}

TEST(CudaGeneration, CancellingALaunchedStepsJobHarmsNoOther) {
  Engine engine(on_gpu("tiny-ecoli", true));
  const GenerateRequest kept{.prompt = dna(40), .max_new_tokens = 20};
  const Answer expected = generate(engine, kept);

  const Inbox decoding;
  const Inbox prefilling;
  const Inbox survivor;
  const JobId first = engine.generate(engine.prepare({.prompt = "A", .max_new_tokens = 30000}), decoding.callback());
  const JobId second =
      engine.generate(engine.prepare({.prompt = dna(9000), .max_new_tokens = 20000}), prefilling.callback());
  engine.generate(engine.prepare(kept), survivor.callback());
  for (int token = 0; token < 3; ++token) decoding.next();
  engine.cancel(second);
  engine.cancel(first);
  EXPECT_EQ(read_answer(survivor), expected);
  EXPECT_TRUE(becomes_idle(engine));
}

}  // namespace
}  // namespace replisome::engine
