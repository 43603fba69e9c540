#include "kernels/cpu/hyena.h"

#include <algorithm>
#include <stdexcept>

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
          .output = nullptr,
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

/// The filter has to read all of the state anyway, and then finds the copy in the cache.
void filter_a_copy(const Isa& isa, HyenaStrip strip, std::byte* scratch) {
  std::copy_n(strip.state, strip.layout.bytes(), scratch);
  strip.state = scratch;
  isa.hyena(strip);
}

}  // namespace

void run_hyena(Workers& workers, const FftFilter& fft, const HyenaOp& op) {
  if (op.batch.checking() && op.layout.bytes() > kScratchBytes) {
    throw std::length_error("a Hyena filter is too long for the CPU to check drafts with it");
  }
  // Consecutive tasks share a strip's filter.
  workers.pool.run(op.width / kStripChannels * op.batch.sequences, [&](int task, int thread) {
    const Span& span = op.batch.spans[task % op.batch.sequences];
    const int index = task / op.batch.sequences;
    HyenaStrip strip = make_strip(op, span, index);
    strip.output =
        static_cast<float*>(op.output) + static_cast<size_t>(span.first_row) * op.width + index * kStripChannels;
    if (op.batch.checking()) {
      filter_a_copy(workers.isa, strip, workers.scratch(thread));
    } else if (op.by_fft && strip.rows > 1) {
      filter_by_fft(workers.isa, fft, strip, workers.scratch(thread));
    } else {
      workers.isa.hyena(strip);
    }
  });
}

void run_commit(Workers& workers, std::span<const HyenaOp> layers) {
  if (layers.empty()) return;
  const int sequences = layers.front().batch.sequences;
  const int layer_tasks = std::ranges::max(layers, {}, &HyenaOp::width).width / kStripChannels * sequences;
  workers.pool.run(static_cast<int>(layers.size()) * layer_tasks, [&](int task, int /*thread*/) {
    const HyenaOp& op = layers[task / layer_tasks];
    const int index = task % layer_tasks / sequences;
    if (index >= op.width / kStripChannels) return;
    workers.isa.hyena(make_strip(op, op.batch.spans[task % sequences], index));
  });
}

}  // namespace replisome::kernels::cpu
