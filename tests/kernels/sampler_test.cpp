#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/noise.h"

namespace replisome::kernels {
namespace {

std::vector<Sample> sample_rows(const std::vector<float>& row, const std::vector<Sampling>& sampling, int threads = 2) {
  std::vector<float> logits;
  for (size_t i = 0; i < sampling.size(); ++i) logits.insert(logits.end(), row.begin(), row.end());
  std::vector<uint8_t> odd_ids(row.size());
  for (size_t id = 1; id < row.size(); id += 2) odd_ids[id] = 1;
  std::vector<Sample> samples(sampling.size());
  cpu::make_cpu_backend({.isa = &cpu::kPortable, .threads = threads})
      ->sample({logits.data(), sampling.data(), odd_ids.data(), samples.data(), static_cast<int>(sampling.size()),
                static_cast<int>(row.size())});
  return samples;
}

const std::vector<double> kShares = {0.05, 0.30, 0.10, 0.20, 0.10, 0.02, 0.15, 0.08};

std::vector<float> logits_of_shares() {
  std::vector<float> logits;
  for (const double share : kShares) logits.push_back(static_cast<float>(std::log(share) + 7));
  return logits;
}

/// Settings, and the ids that survive them, worked out by hand from kShares.
struct Setting {
  Sampling sampling;
  std::vector<int> survivors;
};

const std::vector<Setting> kSettings = {
    {{}, {0, 1, 2, 3, 4, 5, 6, 7}},
    {{.temperature = 0.5, .top_p = 1}, {0, 1, 2, 3, 4, 5, 6, 7}},
    {{.temperature = 3, .top_k = 100}, {0, 1, 2, 3, 4, 5, 6, 7}},
    {{.top_k = 4}, {1, 2, 3, 6}},                      // 2 and 4 tie
    {{.top_p = 0.6}, {1, 3, 6}},                       // 0.3 + 0.2 falls short
    {{.min_p = 0.3}, {1, 2, 3, 4, 6}},                 // at least 0.09
    {{.temperature = 0.5, .min_p = 0.3}, {1, 3}},      // after the temperature: (0.15 / 0.3)^2 = 0.25
    {{.top_k = 3, .top_p = 0.7}, {1, 3}},              // of the survivors: 0.5 / 0.65
    {{.min_p = 0.6, .top_k = 3, .top_p = 0.55}, {1}},  // 0.3 / 0.5
    {{.temperature = 0.5, .top_p = 0.7}, {1, 3}},      // (0.09 + 0.04) / 0.1818
    {{.top_k = 3, .restricted = 1}, {1, 3, 7}},
    {{.temperature = 0.01}, {1}},
    {{.temperature = 5, .top_k = 1}, {1}},
};

void expect_exact_frequencies(bool vary_seed) {
  constexpr int kDraws = 20000;
  std::vector<Sampling> batch;
  for (int draw = 0; draw < kDraws; ++draw) {
    for (const Setting& setting : kSettings) {
      batch.push_back(setting.sampling);
      batch.back().seed = vary_seed ? draw : 7;
      batch.back().position = vary_seed ? 7 : draw;
    }
  }
  const std::vector<Sample> samples = sample_rows(logits_of_shares(), batch);

  for (size_t index = 0; index < kSettings.size(); ++index) {
    std::vector<double> weights(kShares.size());
    for (const int id : kSettings[index].survivors)
      weights[id] = std::pow(kShares[id], 1 / kSettings[index].sampling.temperature);
    std::vector<int> counts(kShares.size());
    for (int draw = 0; draw < kDraws; ++draw) ++counts.at(samples[draw * kSettings.size() + index].token);
    for (size_t id = 0; id < kShares.size(); ++id) {
      const double p = weights[id] / std::accumulate(weights.begin(), weights.end(), 0.0);
      EXPECT_NEAR(counts[id], kDraws * p, 4 * std::sqrt(kDraws * p * (1 - p))) << "setting " << index << ", id " << id;
    }
  }
  for (const Sample& sample : samples) ASSERT_NEAR(sample.logprob, std::log(kShares[sample.token]), 1e-6);
}

TEST(Sampler, FrequenciesOverSeedsAreExactWithMixedParametersInOneBatch) { expect_exact_frequencies(true); }
TEST(Sampler, FrequenciesOverPositionsAreExactToo) { expect_exact_frequencies(false); }

TEST(Sampler, ADrawDependsOnItsOwnRowAlone) {
  std::vector<Sampling> batch;
  for (uint64_t seed = 0; seed < 100; ++seed) batch.push_back({.seed = seed << 32, .position = 3});
  const std::vector<Sample> together = sample_rows(logits_of_shares(), batch, 4);
  int changes = 0;
  for (size_t i = 0; i < batch.size(); ++i) {
    EXPECT_EQ(sample_rows(logits_of_shares(), {batch[i]}, 1)[0].token, together[i].token);
    changes += together[i].token != together[0].token ? 1 : 0;
  }
  EXPECT_GT(changes, 40) << "the seed's upper half counts";
}

TEST(Sampler, GreedyTiesGoToTheLowerId) { EXPECT_EQ(sample_rows({1, 3, 3, 2}, {{.temperature = 0}})[0].token, 1); }

TEST(Sampler, RefusesLogitsThatAreNotFinite) {
  for (const float bad : {NAN, INFINITY, -INFINITY}) EXPECT_EQ(sample_rows({1, bad, 2}, {{}})[0].token, kNoToken);
}

// The known answers of Random123, by the generator's authors.
TEST(Noise, IsPhilox) {
  const auto words = [](PhiloxBlock block) { return std::vector{block.x, block.y, block.z, block.w}; };
  EXPECT_EQ(words(philox({0, 0, 0, 0}, 0)), words({0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(words(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822)),
            words({0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
  EXPECT_DOUBLE_EQ(gumbel_noise(0, 0, 0), -std::log(-std::log((0x6627e8d5e169c + 0.5) / 0x10000000000000)));
}

}  // namespace
}  // namespace replisome::kernels
