#include "kernels/cuda/hyena/hyena.h"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/cuda/hyena/recurrence.h"

namespace replisome::kernels::cuda {
namespace {

void require_a_hyena_kernel(const HyenaOp& op) {
  const int taps = op.filter.tap_count;
  if (taps != 0 && taps != hyena::kShortTaps && taps != hyena::kMediumTaps) {
    throw std::invalid_argument(
        fmt::format("the GPU's Hyena filters have {} or {} taps, or modes; this one has {} taps", hyena::kShortTaps,
                    hyena::kMediumTaps, taps));
  }
  if (op.width <= 0 || op.width % kStripChannels != 0) {
    throw std::invalid_argument(
        fmt::format("a Hyena filter's width must be a multiple of {}, and is {}", kStripChannels, op.width));
  }
  if (op.layout.type != ElementType::kBf16 || op.layout.ring_rows != hyena::ring_rows_for(taps)) {
    throw std::invalid_argument(fmt::format("on the GPU a Hyena filter of {} taps needs bf16 state with {} ring rows",
                                            taps, hyena::ring_rows_for(taps)));
  }
  require_a_usable(op.batch);
}

}  // namespace

void Hyena::run(const HyenaOp& op) {
  require_a_hyena_kernel(op);
  if (op.batch.checking()) return hyena::run_step(context_, op);
  const std::span<const Span> ragged(op.batch.spans_on_host, op.batch.decoding() ? 0 : op.batch.sequences);
  const auto long_spans =
      static_cast<int>(std::count_if(ragged.begin(), ragged.end(), [](const Span& span) { return span.rows > 1; }));
  if (op.by_fft && op.filter.tap_count != hyena::kShortTaps) {
    fft_.run(op, ragged);
  } else {
    hyena::run_scan(context_, op, long_spans);
  }
  if (long_spans < op.batch.sequences) hyena::run_step(context_, op);
}

void Hyena::commit(std::span<const HyenaOp> layers) {
  for (const HyenaOp& op : layers) require_a_hyena_kernel(op);
  hyena::run_commit(context_, layers);
}

}  // namespace replisome::kernels::cuda
