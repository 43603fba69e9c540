#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "cli/bench/timing_doubt.h"
#include "tests/cli/process.h"

// The figures are timings, so these tests check only how they relate.
namespace replisome::cli {
namespace {

const Arguments kShortBench = {"bench", "--prefill-tokens",       "100,300", "--batch",  "1,3", "--decode-tokens",
                               "20",    "--decode-prompt-tokens", "54",      "--rounds", "1"};

TEST(Bench, RatesFollowFromTheModelsShape) {
  const Outcome outcome = run_replisome(kShortBench + Arguments{"--format", "json"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto results = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(results.at("model"), "demo");
  const auto per_token = [](const nlohmann::json& run, const std::string& rate) {
    EXPECT_GE(run.at("ceiling_share"), run.at(rate).get<double>() / run.at("ceiling_" + rate).get<double>());
    return run.at(rate).get<double>() / run.at("tokens_per_s").get<double>();
  };

  // Seven blocks of width 128 with MLPs of 256, one of them attention. A prompt token skips the last MLP.
  const double linear = 2 * (7 * 4 * 128 * 128 + 6 * 3 * 128 * 256);
  EXPECT_NEAR(per_token(results.at("prefill").at(0), "flops_per_s"), linear + 4 * 128 * 50.5, 1);
  EXPECT_NEAR(per_token(results.at("prefill").at(1), "flops_per_s"), linear + 4 * 128 * 150.5, 1);

  // Each further sequence reads a slot (six blocks' projections, two of each inner filter) and 64 tokens of KV.
  const double state = 128 * (6 * 12 + 2 * 16 + 2 * 256 + 2 * 64) + 64 * 2 * 128 * 2;
  const double step_of_one = per_token(results.at("decode").at(0), "bytes_per_s");
  EXPECT_NEAR(3 * per_token(results.at("decode").at(1), "bytes_per_s") - step_of_one, 2 * state, 1);
  const double matrices = 2 * (7 * (4 * 128 * 128 + 3 * 128 * 256) + 512 * 128);
  EXPECT_NEAR(per_token(results.at("decode").at(1), "flops_per_s"), matrices + 4 * 128 * 64, 1);
  EXPECT_THAT(step_of_one - state, ::testing::AllOf(::testing::Ge(matrices), ::testing::Le(1.25 * matrices)));
  EXPECT_GT(results.at("memory").at("peak_bytes"), results.at("memory").at("weight_bytes"));
}

TEST(Bench, PrintsATable) {
  EXPECT_THAT(run_replisome(kShortBench).out,
              ::testing::ContainsRegex("prefill +1 +300 +[0-9.]+ +[0-9.]+ GFLOP/s +[0-9.]+ GFLOP/s +[0-9]+%\n"
                                       "decode +1 +54 +[0-9.]+ +[0-9.]+ G[A-Z]+/s +[0-9.]+ G[A-Z]+/s +[0-9]+%\n"));
}

TEST(Bench, DoubtsADecodeThatATimeSliceCouldHide) {
  EXPECT_THAT(doubt_about_decode(8, 0.0003).value_or(""), ::testing::HasSubstr("8 sequences was timed over 0.3 ms"));
  EXPECT_EQ(doubt_about_decode(1, 0.17), std::nullopt);
}

TEST(Bench, RefusesWhatItCouldNotMeasure) {
  const std::vector<std::pair<Arguments, std::string>> cases = {
      {{"--batch", "1,x"}, "--batch takes whole numbers"},
      {{"--batch", "1,2,3", "--decode-prompt-tokens", "8,9"}, "has 2 lengths"},
      {{"--batch", "33"}, "more than --max-batch 32"},
      {{"--prefill-tokens", "40000"}, "past the model's context"},
      {{"--batch", "8", "--cache-size", "600KiB", "--prefill-tokens", "9"}, "8 sequences do not fit the cache"},
  };
  for (const auto& [arguments, cause] : cases) {
    const Outcome outcome = run_replisome(Arguments{"bench"} + arguments);
    EXPECT_EQ(outcome.status, 2) << cause;
    EXPECT_THAT(outcome.err, ::testing::HasSubstr(cause));
  }
}

}  // namespace
}  // namespace replisome::cli
