#include "kernels/check/linear_case.h"

namespace replisome::kernels::check {
namespace {

/// Each kernel that streams the weights; the library with each epilogue, and with each type of sums to gate; sm_90's
/// pairs. They share few shapes, since the library's algorithms are chosen and checked for each.
std::vector<LinearCase> cases_in_any_order() {
  constexpr int kDeep = 1168;  // every warp has inputs, one has two turns, and one a part of a turn
  constexpr auto kResidual = Destination::kResidual;
  constexpr auto kFp32 = Destination::kFp32;
  return {{.rows = 1, .inputs = kDeep, .outputs = 32, .norm = true, .destination = kFp32},
          {.rows = 7, .inputs = kDeep, .outputs = 32, .destination = kFp32},
          {.rows = 16, .inputs = 80, .outputs = 48, .norm = true, .gate = Gate::kGelu},
          {.rows = 11, .inputs = 80, .outputs = 48, .bias = true, .destination = kResidual},
          {.rows = 17, .inputs = kDeep, .outputs = 32, .destination = kFp32},
          {.rows = 70, .inputs = 80, .outputs = 48, .norm = true, .gate = Gate::kProduct},
          {.rows = 33, .inputs = 80, .outputs = 48, .bias = true, .destination = kResidual},
          {.rows = 19, .inputs = kDeep, .outputs = 16, .gate = Gate::kGelu, .destination = kFp32},
          {.rows = 140, .inputs = 336, .outputs = 48, .gate = Gate::kProduct}};
}

/// Each tiling, and sm_90's pairs, deep enough to refill a stage.
std::vector<LinearCase> cases_in_order() {
  constexpr auto kFp32 = Destination::kFp32;
  return {{.rows = 3, .inputs = 1168, .outputs = 48, .destination = kFp32},
          {.rows = 16, .inputs = 80, .outputs = 48, .norm = true, .gate = Gate::kProduct},
          {.rows = 50, .inputs = 592, .outputs = 16, .gate = Gate::kGelu, .destination = kFp32},
          {.rows = 70, .inputs = 464, .outputs = 80, .destination = kFp32},
          {.rows = 260, .inputs = 272, .outputs = 16, .destination = kFp32},
          {.rows = 260, .inputs = 272, .outputs = 144, .bias = true, .destination = Destination::kResidual}};
}

/// Each kernel that streams the weights. More rows take the tilings, unless the library narrows them.
std::vector<LinearCase> narrow_cases_of_few_rows() {
  constexpr int kDeep = 4176;  // as for bf16, with loads that cover up to four times the inputs
  return {{.rows = 1, .inputs = kDeep, .outputs = 16, .norm = true, .destination = Destination::kFp32},
          {.rows = 7, .inputs = kDeep, .outputs = 16, .destination = Destination::kFp32},
          {.rows = 16, .inputs = 80, .outputs = 48, .norm = true, .gate = Gate::kSilu},
          {.rows = 11, .inputs = 80, .outputs = 48, .bias = true, .destination = Destination::kResidual}};
}

/// The library with each epilogue.
std::vector<LinearCase> cases_of_narrowed_rows() {
  std::vector<LinearCase> cases = {
      {.rows = 17, .inputs = 144, .outputs = 64},
      {.rows = 70, .inputs = 144, .outputs = 32, .gate = Gate::kSilu},
      {.rows = 133, .inputs = 144, .outputs = 64, .bias = true, .destination = Destination::kResidual}};
  for (LinearCase& one : cases) one.summation = Summation::kNarrowInputs;
  return cases;
}

/// Many rows and few take different instructions. Each row's result is taken away from itself, so that what is left
/// shows the bits of its sums that bf16 drops.
Check same_bits_check() {
  const auto run = [](Backend& backend) -> Results {
    constexpr int kRows = 144;
    const auto rests_by = [&](int rows_at_once) {
      PlacedLinear placed(backend, {.rows = kRows, .inputs = 128, .outputs = 32});
      for (int first = 0; first < kRows; first += rows_at_once) {
        LinearOp op = placed.op_for(first, rows_at_once);
        backend.linear(op);
        op.output_scale = -op.output_scale;
        op.destination = Destination::kResidual;
        backend.linear(op);
      }
      return placed.output();
    };
    std::vector<float> differences = rests_by(kRows);
    const std::vector<float> by_few = rests_by(16);
    for (size_t i = 0; i < differences.size(); ++i) differences[i] -= by_few[i];
    return {{"differences", differences}};
  };
  return {"product of 144 rows, whole and 16 at a time", run, 0};
}

/// A deterministic GPU has only the kernels that do. The CPU has others for few rows.
bool sums_in_order(const Backend& backend) { return backend.deterministic() && backend.asynchronous(); }

}  // namespace

std::vector<Check> linear_checks(const Backend& backend) {
  constexpr auto kEmulated = Summation::kHopperEmulated;
  std::vector<LinearCase> cases = sums_in_order(backend) ? cases_in_order() : cases_in_any_order();
  cases.push_back({.rows = 2, .inputs = 1056, .outputs = 48, .summation = kEmulated});
  cases.push_back({.rows = 66, .inputs = 96, .outputs = 80, .summation = kEmulated});
  cases.push_back({.rows = 1, .inputs = 256, .outputs = 32, .norm = true, .summation = kEmulated});
  std::vector<Check> checks = {norm_check(3, 4160)};
  for (const LinearCase& one : cases) checks.push_back(one.check());
  if (sums_in_order(backend)) checks.push_back(same_bits_check());
  return checks;
}

std::vector<Check> narrow_linear_checks(const Backend& backend, WeightFormat format) {
  std::vector<Check> checks;
  const auto add = [&](std::vector<LinearCase> cases) {
    for (LinearCase& one : cases) {
      one.format = format;
      checks.push_back(one.check());
    }
  };
  if (!sums_in_order(backend)) add(narrow_cases_of_few_rows());
  add(cases_in_order());
  if (backend.narrows_inputs(format)) add(cases_of_narrowed_rows());
  return checks;
}

Check native_fp8_check(const Backend& backend) {
  Check check = LinearCase{.rows = 19, .inputs = 512, .outputs = 48, .summation = Summation::kHopperNative}.check();
  // The CPU adds groups of 32. A back end with other groups holds its unit to those itself, bit for bit.
  if (backend.hopper_fp8_group() != 32) check.tolerance = 0.02;
  return check;
}

}  // namespace replisome::kernels::check
