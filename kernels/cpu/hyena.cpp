#include "kernels/cpu/hyena.h"

#include <algorithm>

namespace replisome::kernels::cpu {
namespace {

template <class T>
const T* strip_of(const T* array, int strip, int rows) {
  return array == nullptr ? nullptr : array + strip * rows * kStripChannels;
}

HyenaStrip make_strip(const HyenaOp& op, const Span& span, int strip) {
  const size_t first_row = span.first_row;
  return {.projections = static_cast<const float*>(op.projections) + first_row * 3 * op.width + strip * kStripChannels,
          .filter = {.input_taps = strip_of(op.filter.input_taps, strip, kInputTaps * 3),
                     .taps = strip_of(op.filter.taps, strip, op.filter.tap_count),
                     .tap_count = op.filter.tap_count,
                     .poles = strip_of(op.filter.poles, strip, kModes),
                     .residues = strip_of(op.filter.residues, strip, kModes),
                     .skip = strip_of(op.filter.skip, strip, 1)},
          .state = op.slots[span.slot] + strip * op.layout.bytes(),
          .layout = op.layout,
          .output = static_cast<float*>(op.output) + first_row * op.width + strip * kStripChannels,
          .width = op.width,
          .rows = span.rows,
          .position = span.position,
          .filter_inputs = nullptr};
}

void filter_by_fft(const Isa& isa, const FftFilter& fft, HyenaStrip strip, std::byte* scratch) {
  static_assert(FftFilter::kMaxRows * kStripChannels * sizeof(float) <= kScratchBytes);
  strip.filter_inputs = reinterpret_cast<float*>(scratch);
  for (int left = strip.rows; left > 0; left -= strip.rows) {
    strip.rows = std::min(left, FftFilter::kMaxRows);
    isa.hyena(strip);
    fft.apply(strip);
    strip.projections += static_cast<size_t>(strip.rows) * 3 * strip.width;
    strip.output += static_cast<size_t>(strip.rows) * strip.width;
    strip.position += strip.rows;
  }
}

}  // namespace

void run_hyena(Workers& workers, const FftFilter& fft, const HyenaOp& op) {
  // Consecutive tasks share a strip's filter.
  workers.pool.run(op.width / kStripChannels * op.batch.sequences, [&](int task, int thread) {
    const HyenaStrip strip = make_strip(op, op.batch.spans[task % op.batch.sequences], task / op.batch.sequences);
    if (op.by_fft && strip.rows > 1) {
      filter_by_fft(workers.isa, fft, strip, workers.scratch(thread));
    } else {
      workers.isa.hyena(strip);
    }
  });
}

}  // namespace replisome::kernels::cpu
