#include <gmock/gmock.h>

#include "tests/engine/direct_model.h"
#include "tests/engine/ranks/support.h"
#include "tests/engine/speculation/support.h"
#include "tests/support/numbers.h"
#include "tests/support/safetensors.h"

// Split engines, with real processes, against the references and against unsplit ones.
namespace replisome::engine {
namespace {

using Layers = std::map<std::string, std::vector<float>>;

ReadRequest reading_of(const testing::ScoredSequence& sequence) {
  if (sequence.token_ids.empty()) return {.sequence = sequence.text, .keep_case = true};
  return {.token_ids = sequence.token_ids};
}

std::vector<float> logprobs_of(Engine& engine, ReadRequest request) {
  request.logprobs = true;
  return read(engine, request).logprobs;
}

Layers layers_read_by(Engine& engine, ReadRequest request) {
  request.pooling = Pooling::kNone;
  Layers layers;
  for (const LayerInfo& layer : engine.info().layers) {
    request.layers = {layer.name};
    layers[layer.name] = read(engine, request).layers[0];
  }
  layers["logits"] = layers.at(engine.info().layers.back().name);
  return layers;
}

double largest_difference(const std::vector<float>& a, const std::vector<float>& b) {
  if (a.size() != b.size() || a.empty()) return INFINITY;
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i)
    largest = std::isnan(a[i] - b[i]) ? INFINITY : std::max<double>(largest, std::abs(a[i] - b[i]));
  return largest;
}

void expect_alike(const Answer& actual, const Answer& expected) {
  EXPECT_EQ(actual.failure, "");
  EXPECT_EQ(actual.ids, expected.ids);
  EXPECT_LE(largest_difference(actual.logprobs, expected.logprobs), 1e-4);
}

class SplitFixture : public ::testing::TestWithParam<std::tuple<std::pair<const char*, int>, Precision>> {};

TEST_P(SplitFixture, IsWithinTheReferencesTolerance) {
  const auto& [model, precision] = GetParam();
  const std::string name = model.first;
  const auto limit = [&, exact = precision == Precision::kFp32](double bf16_noise) {
    if (name == "random-fp8") return 2 * bf16_noise;
    return exact ? 1e-4 : 1.5 * bf16_noise;
  };
  EngineOptions options = on_ranks(model.second, options_for(name));
  options.precision = precision;
  Engine engine(options);
  const testing::Fixture fixture = testing::read_fixture(name);
  double worst = 0;
  for (const auto& [label, sequence] : fixture.sequences) {
    const double error = mean_distance(logprobs_of(engine, reading_of(sequence)), sequence.logprobs);
    EXPECT_LE(error, limit(sequence.bf16_noise)) << label;
    worst = std::max(worst, error / limit(sequence.bf16_noise));
  }
  RecordProperty("share_of_limit", std::to_string(worst));

  const auto expected = testing::read_safetensors(name + "/activations.safetensors");
  const Layers actual = layers_read_by(engine, reading_of(fixture.sequences.at("short")));
  ASSERT_GE(fixture.activation_bf16_noise.size(), 18);
  for (const auto& [layer, noise] : fixture.activation_bf16_noise) {
    EXPECT_LE(testing::relative_error(actual.at(layer), expected.at(layer).values), limit(noise)) << layer;
  }
}

// The Llamas have two KV heads, so there some ranks share one.
INSTANTIATE_TEST_SUITE_P(Cpu, SplitFixture,
                         ::testing::Combine(::testing::Values(std::pair{"tiny-ecoli", 2}, std::pair{"random-bf16", 2},
                                                              std::pair{"random-fp8", 2}, std::pair{"llama-bpe", 3},
                                                              std::pair{"llama-dna", 2}, std::pair{"llama-dna", 4}),
                                            ::testing::Values(Precision::kFp32, Precision::kBf16)),
                         [](const auto& info) {
                           const auto& model = std::get<0>(info.param);
                           std::string label = model.first + ("_on_" + std::to_string(model.second)) +
                                               (std::get<1>(info.param) == Precision::kFp32 ? "_fp32" : "_bf16");
                           std::replace(label.begin(), label.end(), '-', '_');
                           return label;
                         });

TEST(SplitEngine, AWiderModelEqualsItsUnsplitRun) {
  const EngineOptions options = wider(in_fp32(""));
  const GenerateRequest request{.prompt = dna(130), .max_new_tokens = 8, .top_k = 0, .seed = 3, .return_logits = true};
  Engine whole(options);
  const std::vector<float> logprobs = logprobs_of(whole, {.sequence = dna(200)});
  const Layers layers = layers_read_by(whole, {.sequence = dna(5)});
  const Answer answer = generate(whole, request);
  for (const int ranks : {2, 3, 4}) {
    SCOPED_TRACE(ranks);
    Engine engine(on_ranks(ranks, options));
    EXPECT_EQ(engine.info().fingerprint, whole.info().fingerprint);
    EXPECT_EQ(engine.info().arithmetic, whole.info().arithmetic + ", split " + std::to_string(ranks));
    EXPECT_LT(engine.info().weight_bytes, 1.05 * whole.info().weight_bytes);
    const double difference = largest_difference(logprobs_of(engine, {.sequence = dna(200)}), logprobs);
    EXPECT_LE(difference, 1e-4);
    RecordProperty("largest_difference_on_" + std::to_string(ranks), std::to_string(difference));
    for (const auto& [name, values] : layers_read_by(engine, {.sequence = dna(5)})) {
      EXPECT_LE(testing::relative_error(values, layers.at(name)), 1e-5) << name;
    }
    const Answer own = generate(engine, request);
    expect_alike(own, answer);
    EXPECT_LE(largest_difference(own.logits, answer.logits), 1e-4);
  }
}

/// Block 0 has the same inputs on any split. So a matrix that is split by rows gives the same bits, and one that is
/// split by inputs differs only by the order of its sum, where other codes would differ by percents.
TEST(SplitEngine, NarrowWeightsAreTheUnsplitModels) {
  for (const Precision precision : {Precision::kFp8, Precision::kMxfp8, Precision::kNvfp4}) {
    EngineOptions options = wider(options_for(""));
    options.precision = precision;
    Engine whole(options);
    Engine engine(on_ranks(3, options));
    EXPECT_EQ(engine.info().fingerprint, whole.info().fingerprint);
    const ReadRequest request{.sequence = dna(20),
                              .layers = {"blocks.0.projections", "blocks.0.out_filter_dense", "blocks.0.mlp"},
                              .pooling = Pooling::kNone};
    const auto expected = read(whole, request).layers;
    const auto actual = read(engine, request).layers;
    EXPECT_TRUE(actual.at(0) == expected.at(0));
    EXPECT_LE(testing::relative_error(actual.at(1), expected.at(1)), 1e-6);
    EXPECT_LE(testing::relative_error(actual.at(2), expected.at(2)), 1e-3);  // an input may round the other way
  }
}

TEST(SplitEngine, HoppersSumIsUnchanged) {
  Engine engine(on_ranks(2, options_for("random-fp8")));
  ReadRequest request{.layers = {"blocks.0.projections"}, .pooling = Pooling::kNone};
  for (Token id = 0; id < 128; ++id) request.token_ids.push_back(id);
  EXPECT_TRUE(read(engine, request).layers.at(0) ==
              testing::read_safetensors("random-fp8/activations.safetensors").at("block0_table").values);
}

TEST(SplitEngine, BatchesChunksAndWatchedLayersChangeNoBit) {
  EngineOptions options = on_ranks(3, options_for("llama-dna"));
  const std::vector<GenerateRequest> requests = mixed_requests(6);
  Engine engine(options);
  const std::vector<Answer> together = generate_together(engine, requests);
  const std::vector<float> logprobs = logprobs_of(engine, {.sequence = dna(150)});
  EXPECT_EQ(logprobs_of(engine, {.sequence = dna(150), .layers = {"model.layers.0.mlp.up_proj"}}), logprobs);
  options.prefill_chunk = 7;
  options.max_batch = 1;
  Engine piecemeal(options);
  EXPECT_TRUE(generate_together(piecemeal, requests) == together);
  EXPECT_EQ(logprobs_of(piecemeal, {.sequence = dna(150)}), logprobs);
}

TEST(SplitEngine, StateMovesBetweenSplits) {
  const GenerateRequest request{.prompt = dna(150), .max_new_tokens = 10, .top_k = 0, .seed = 5, .ignore_eos = true};
  for (const EngineOptions& options : {wider(in_fp32("")), in_fp32("llama-dna")}) {
    SCOPED_TRACE(options.model);
    Engine one(options);
    Engine two(on_ranks(2, options));
    Engine four(on_ranks(4, options));
    const Answer expected = generate(one, request);
    const Shipment from_four = prefill(four, request);
    expect_alike(continue_from(two, request, from_four), expected);
    expect_alike(continue_from(one, request, from_four), expected);
    expect_alike(continue_from(four, request, prefill(one, request)), expected);
    EXPECT_TRUE(continue_from(four, request, from_four) == generate(four, request));
  }
}

TEST(SplitEngine, Fp8PagesMoveToo) {
  EngineOptions options = options_for("tiny-ecoli");
  options.kv_precision = KvPrecision::kFp8;
  const GenerateRequest request{.prompt = dna(150), .max_new_tokens = 10, .seed = 5};
  Engine whole(options);
  Engine engine(on_ranks(2, options));
  EXPECT_TRUE(continue_from(engine, request, prefill(engine, request)) == generate(engine, request));
  EXPECT_LT(mean_distance(continue_from(whole, request, prefill(engine, request)).logprobs,
                          generate(whole, request).logprobs),
            0.01);
}

TEST(SplitEngine, DraftersAndThePrefixCacheChangeNoBit) {
  const std::vector<GenerateRequest> requests = mixed_requests(12);
  const std::pair<const char*, std::vector<const char*>> cases[] = {
      {"tiny-ecoli", {"ngram", "tiny-ecoli-draft", "heads/evo2-mtp", "heads/evo2-eagle3"}},
      {"llama-dna", {"heads/llama-mtp"}}};
  for (const auto& [fixture, drafters] : cases) {
    const std::vector<Answer> plain = answers_of(on_ranks(2, options_for(fixture)), requests);
    for (const char* drafter : drafters) {
      SCOPED_TRACE(drafter);
      EngineOptions options = drafting(on_ranks(2, options_for(fixture)), drafter, 3);
      options.prefix_cache = true;
      Engine engine(options);
      EXPECT_TRUE(generate_together(engine, requests) == plain);
      Cached cached;
      EXPECT_TRUE(generate_together(engine, requests, &cached) == plain);
      EXPECT_GE(cached[4], 124);
      EXPECT_GT(engine.load().drafted_tokens, 0);
      EXPECT_TRUE(continue_from(engine, requests[4], prefill(engine, requests[4])) == plain[4]);
    }
  }
}

}  // namespace
}  // namespace replisome::engine
