#pragma once

#include <cmath>
#include <random>
#include <span>
#include <vector>

#include "kernels/bf16.h"

namespace replisome::testing {

class Random {
 public:
  explicit Random(uint64_t seed) : generator_(seed) {}

  int between(int least, int most) { return std::uniform_int_distribution(least, most)(generator_); }
  float uniform(float least, float most) { return std::uniform_real_distribution(least, most)(generator_); }

  /// Normal values that bf16 holds exactly.
  std::vector<float> normal(size_t count, float deviation = 1) {
    std::normal_distribution distribution(0.0F, deviation);
    std::vector<float> values(count);
    for (float& value : values) value = kernels::round_to_bf16(distribution(generator_));
    return values;
  }

  std::mt19937_64& generator() { return generator_; }

 private:
  std::mt19937_64 generator_;
};

inline std::vector<kernels::Bf16> narrowed(std::span<const float> values) {
  std::vector<kernels::Bf16> narrow;
  for (const float value : values) narrow.push_back(kernels::to_bf16(value));
  return narrow;
}

/// |actual - expected| / |expected|; infinite if the sizes differ, NaN if a value is.
template <class T>
double relative_error(const std::vector<float>& actual, const std::vector<T>& expected) {
  if (actual.size() != expected.size()) return INFINITY;
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    error += std::pow(double{actual[i]} - expected[i], 2);
    norm += std::pow(expected[i], 2);
  }
  return std::sqrt(error / norm);
}

}  // namespace replisome::testing
