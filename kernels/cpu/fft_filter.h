#pragma once

#include <memory>
#include <vector>

#include "kernels/cpu/isa.h"

struct kiss_fft_state;

namespace replisome::kernels::cpu {

/// Hyena's inner filter as a product of spectra. It reads and leaves the same state as the scan.
class FftFilter {
 public:
  static constexpr int kMaxRows = 1024;

  FftFilter();

  /// Takes u from `strip.filter_inputs`, and multiplies the gate in `strip.output` by the filtered u. Thread-safe.
  void apply(const HyenaStrip& strip) const;

 private:
  static constexpr int kMaxSize = 2 * kMaxRows;

  struct Plan {
    int size;
    std::shared_ptr<kiss_fft_state> forward;
    std::shared_ptr<kiss_fft_state> inverse;
  };
  class Convolution;

  const Plan& plan_for(int length) const;
  void apply_taps(const HyenaStrip& strip, int channel) const;
  void apply_modes(const HyenaStrip& strip, int channel) const;

  std::vector<Plan> plans_;  // powers of two, ascending
};

}  // namespace replisome::kernels::cpu
