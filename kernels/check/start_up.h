#pragma once

#include <string>
#include <vector>

#include "kernels/backend.h"

namespace replisome::kernels::check {

struct Outcome {
  std::string name;
  double error = 0;
  double tolerance = 0;
  std::string fault;  // what stopped the check, if anything did

  bool passed() const { return fault.empty() && error <= tolerance; }
};

/// What not every model or option uses. A worker leaves out the rest, so that it runs where that is broken.
struct Features {
  bool native_fp8 = true;  // the device's own unit, if it has one
  bool fft = true;
  bool fp8_pages = true;
  bool drafts = true;
  bool split = true;  // what takes in the exchanges between ranks
  /// Of the model's matrices. bf16 is checked in any case.
  std::vector<WeightFormat> formats = {WeightFormat::kFp8, WeightFormat::kMxfp8, WeightFormat::kNvfp4};
};

/// Every check, on a back end with the limits in check.h. It stops after one that throws, since a device that has
/// faulted fails the rest too.
std::vector<Outcome> run_checks(Backend& backend, const Features& features);

}  // namespace replisome::kernels::check
