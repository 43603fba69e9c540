#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "kernels/backend.h"

// Known-answer checks: one case runs on a back end and on the CPU, and the results are compared.
namespace replisome::kernels::check {

/// A case's outputs and final state, by name.
using Results = std::map<std::string, std::vector<float>>;

struct Check {
  std::string name;  // of the kernel, and of what is particular to the case
  /// Makes the same seeded inputs on any back end.
  std::function<Results(Backend&)> run;
  double tolerance = 0;  // for worst_error(); 0 asks for equal values
};

/// The largest |actual - expected| / (|expected| + the rms of that result), so one wrong value among many counts.
/// Infinite if a name, a size or a NaN differs.
double worst_error(const Results& actual, const Results& expected);

/// Runs the check on `backend` and on the CPU in bf16.
double error_of(const Check& check, Backend& backend);

/// The back end of a start-up check has these limits.
constexpr int kMostRows = 320;
constexpr int kMostSequences = 80;

/// Between them these reach every kernel that `backend` may launch, at the smallest sizes that do.
std::vector<Check> gather_checks();
std::vector<Check> linear_checks(const Backend& backend);
std::vector<Check> hyena_checks(bool with_fft = true);
std::vector<Check> attention_checks(bool with_fp8_pages = true);
std::vector<Check> sampler_checks();
std::vector<Check> score_checks();
/// Of speculative decoding.
std::vector<Check> draft_checks(bool with_fp8_pages = true);
/// Of a split model with matrices in bf16 and in these formats.
std::vector<Check> split_checks(const Backend& backend, const std::vector<WeightFormat>& formats);

}  // namespace replisome::kernels::check
