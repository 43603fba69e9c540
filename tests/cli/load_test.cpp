// The plan and the figures of an open-loop load. connect_test.py runs loads on clusters.
#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/bench/load_results.h"

namespace replisome::cli {
namespace {

TEST(LoadPlan, ArrivalsArePoissonAndLengthsHaveEqualShares) {
  const std::vector<Arrival> arrivals =
      arrivals_of({.rate = 50, .requests = 30000, .prompt_tokens = {7, 8, 9, 9}, .new_tokens = {1, 2}, .seed = 1});
  std::map<int, int> prompts;
  int short_in_both = 0;
  for (const Arrival& arrival : arrivals) {
    ++prompts[arrival.prompt_tokens];
    short_in_both += arrival.prompt_tokens == 7 && arrival.new_tokens == 1 ? 1 : 0;
  }
  EXPECT_EQ(prompts, (std::map<int, int>{{7, 7500}, {8, 7500}, {9, 15000}}));
  EXPECT_NEAR(short_in_both, 3750, 200) << "the two lengths are independent";

  // A gap passes t times the mean of 20 ms with probability e^-t.
  for (const double t : {0.1, 1.0, 3.0}) {
    int longer = 0;
    for (size_t i = 1; i < arrivals.size(); ++i) longer += arrivals[i].at_ms - arrivals[i - 1].at_ms > 20 * t ? 1 : 0;
    EXPECT_NEAR(longer / 29999.0, std::exp(-t), 0.01) << t;
  }
}

TEST(LoadPlan, ASeedFixesItAndNoTwoPromptsBeginAlike) {
  const auto load_of = [](uint64_t seed) {
    const LoadPlan plan{.requests = 500, .prompt_tokens = {20, 90}, .seed = seed};
    std::vector<std::tuple<std::string, double, uint64_t>> load;
    for (const Arrival& arrival : arrivals_of(plan)) {
      const GenerateRequest request = load_request(plan, arrival, load.size());
      EXPECT_EQ(std::ssize(request.prompt), arrival.prompt_tokens);
      load.emplace_back(request.prompt, arrival.at_ms, request.seed.value());
    }
    return load;
  };
  EXPECT_EQ(load_of(1), load_of(1));
  std::set<std::string> beginnings;
  for (const uint64_t seed : {1, 2}) {
    for (const auto& request : load_of(seed)) beginnings.insert(std::get<0>(request).substr(0, 16));
  }
  EXPECT_EQ(beginnings.size(), 1000U);
}

TEST(LoadResults, PercentilesAreByNearestRank) {
  LoadResults results({.requests = 200}, {});
  for (int i = 200; i > 0; --i) results.add({.ended_ms = 500, .token_ms = {1.0 * i}});
  const auto json = nlohmann::json::parse(results.json());
  EXPECT_EQ(json.at("first_token_ms"), R"({"p50": 100, "p90": 180, "p99": 198, "max": 200})"_json);
  EXPECT_TRUE(json.at("inter_token_ms").is_null());
  EXPECT_THAT(results.table(), testing::ContainsRegex("between tokens +- +- +- +-\n"));
}

TEST(LoadResults, TimesCountFromWhenARequestWasDueAndEachLimitCostsGoodput) {
  using std::chrono::milliseconds;
  LoadResults results(
      {.rate = 2, .requests = 6, .seed = 9, .limits = {milliseconds(100), milliseconds(20), milliseconds(30)}},
      {.name = "a\nb", .arithmetic = "cpu"});
  results.add({10, 0, 0, 140, {100, 130, 140}, {10, 3}, true});  // at every limit
  results.add({10, 100, 200, 230, {210, 220, 230}, {10, 3}});    // quick, but sent late
  results.add({90, 120, 120, 180, {130, 155, 180}, {90, 3}});    // slow throughout
  results.add({90, 125, 125, 180, {145, 179, 180}, {90, 3}});    // one stall
  results.add({90, 900, 900, 901, {}, {}, false, ErrorCode::kOverloaded});
  results.add({90, 950, 950, 2000, {955, 956}, {}, false, ErrorCode::kDeadlineExceeded});

  EXPECT_EQ(
      results.table(),
      "a\\x0ab (cpu): 6 requests at 2 a second, seed 9\n"
      "MILLISECONDS     P50    P90    P99    MAX\n"
      "first token      20.0   110.0  110.0  110.0\n"
      "  prompts of 10  100.0  110.0  110.0  110.0\n"
      "  prompts of 90  10.0   20.0   20.0   20.0\n"
      "between tokens   10.0   34.0   34.0   34.0\n"
      "4 completed in 2.00 s, at most 3 at once; 2 failed, 1 deadline_exceeded, 1 overloaded\n"
      "throughput 2.00 requests/s, 100.0 prompt tokens/s, 6.0 new tokens/s\n"
      "goodput 0.50 requests/s: 1 had a first token within 100 ms and a mean gap within 20 ms, none over 30 ms\n");
  const auto json = nlohmann::json::parse(results.json());
  EXPECT_EQ(json.at("goodput").at("requests_per_s"), 0.5);
  EXPECT_EQ(json.at("failures"), R"({"overloaded": 1, "deadline_exceeded": 1})"_json);
  EXPECT_EQ(json.at("first_token_ms_by_prompt_tokens").at("90").at("p50"), 10);
  EXPECT_EQ(json.at("max_send_lag_ms"), 100);
  EXPECT_EQ(json.at("handed_off"), 1);
}

}  // namespace
}  // namespace replisome::cli
