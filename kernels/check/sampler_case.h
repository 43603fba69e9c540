#pragma once

#include <array>
#include <span>

#include "kernels/check/check.h"

namespace replisome::kernels::check {

struct SamplerCase {
  int vocabulary = 0;
  std::vector<float> logits;       // [rows][vocabulary]
  std::vector<Sampling> sampling;  // [rows]
  std::vector<uint8_t> allowed;    // [vocabulary]
  int padding = 0;                 // NaNs that the back end finds after each row

  std::span<const float> row(size_t index) const { return std::span(logits).subspan(index * vocabulary, vocabulary); }
};

/// Rows that take each filter alone and with the others, on logits that are spread, tied, crowded or not finite.
SamplerCase varied_sampler_case(int vocabulary, int rows, uint64_t seed);

std::vector<Sample> samples_of(const SamplerCase& inputs, Backend& backend);
std::vector<Score> scores_of(const SamplerCase& inputs, int32_t target, const std::array<int32_t, 4>& bases,
                             Backend& backend);

/// The sum of the probabilities is in fp32, and expf and logf may be two units off in the last place.
constexpr double kLogprobTolerance = 2e-6;

/// Any other token exceeds kLogprobTolerance.
Results results_of(const std::vector<Sample>& samples);
Check sampler_check(std::string name, SamplerCase inputs);

}  // namespace replisome::kernels::check
