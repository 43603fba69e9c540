#pragma once

#include <bit>
#include <span>

#include "kernels/cuda/context.h"

// Hyena by recurrence. All of its kernels give the same bits.
namespace replisome::kernels::cuda::hyena {

constexpr int kShortTaps = 7;
constexpr int kMediumTaps = 128;

constexpr int ring_rows_for(int taps) {
  return taps == 0 ? 0 : static_cast<int>(std::bit_ceil(static_cast<unsigned>(taps)));
}

/// Takes the spans of one row, and the padding; or all of a checking batch.
void run_step(const Context& context, const HyenaOp& op);

/// See Backend::commit().
void run_commit(const Context& context, std::span<const HyenaOp> layers);

/// Takes the spans of several rows, of which the batch has at most `long_spans`.
void run_scan(const Context& context, const HyenaOp& op, int long_spans);

}  // namespace replisome::kernels::cuda::hyena
