#pragma once

#include "kernels/cuda/hyena/channel.h"
#include "kernels/cuda/hyena/recurrence.h"

// The inner filters of a few rows, for a block that owns a strip and a thread that owns a channel. fetch() starts all
// the loads of a sequence's state. filter() takes the rows from `first` through the thread's copy of that state, and
// keep() puts in the slot what one row has changed.
namespace replisome::kernels::cuda::hyena {

template <int kRingRows>
__device__ __forceinline__ void keep_input(const ChannelState& state, int position, float u) {
  if (position == 0) {
    for (int row = 1; row < kRingRows; ++row) state.filter_input<kRingRows>(row) = Bf16{};
  }
  state.filter_input<kRingRows>(position) = narrow(u);
}

class ShortStep {
 public:
  using Shared = void;
  static constexpr bool kRounded = true;
  static constexpr int kRingRows = ring_rows_for(kShortTaps);
  static constexpr int kResidentBlocks = 16;

  __device__ __forceinline__ ShortStep(const HyenaFilter& filter, int channel) {
#pragma unroll
    for (int tap = 0; tap < kShortTaps; ++tap) {
      taps_[tap] = widen(column_of(filter.taps, kShortTaps, channel)[tap * kStripChannels]);
    }
  }

  __device__ __forceinline__ void fetch(const HyenaOp& op, const Span& span, int channel) {
    const ChannelState state(op, span, channel);
#pragma unroll
    for (int tap = 0; tap < kHistory; ++tap) {
      const int position = span.position - kHistory + tap;
      history_[tap] = held_for(position, state.filter_input<kRingRows>(position));
    }
  }

  template <int kRows>
  __device__ __forceinline__ void filter(float (&y)[kRows], const float (&u)[kRows], int /*first*/) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      y[row] = 0;
#pragma unroll
      for (int tap = 0; tap < kHistory; ++tap) {
        y[row] = fmaf(history_[tap], taps_[tap], y[row]);
        history_[tap] = tap + 1 < kHistory ? history_[tap + 1] : u[row];
      }
      y[row] = fmaf(u[row], taps_[kHistory], y[row]);
    }
  }

  static __device__ __forceinline__ void keep(const ChannelState& state, int position, float u) {
    keep_input<kRingRows>(state, position, u);
  }

 private:
  static constexpr int kHistory = kShortTaps - 1;

  float taps_[kShortTaps];
  float history_[kHistory];
};

/// The whole block copies the taps and the ring, 16 bytes a thread. Each thread then sums its channel from the oldest
/// tap on, which takes less time than one trip to memory and is the order of the scan and of the CPU.
class MediumStep {
 public:
  struct alignas(16) Shared {
    Bf16 taps[kMediumTaps][kStripChannels];
    Bf16 history[kMediumTaps - 1 + kWidestWindow][kStripChannels];  // oldest first, and then the span's own
  };
  static constexpr bool kRounded = true;
  static constexpr int kRingRows = ring_rows_for(kMediumTaps);
  static constexpr int kResidentBlocks = 6;

  __device__ __forceinline__ MediumStep(const HyenaFilter& filter, int channel) {
    const Bf16* taps = column_of(filter.taps, kMediumTaps, copied_channel(channel));
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int tap = copied_tap(pass);
      copy_async(&shared_memory<Shared>().taps[tap][copied_column()], taps + tap * kStripChannels);
    }
    commit_copies();
  }

  __device__ __forceinline__ void fetch(const HyenaOp& op, const Span& span, int channel) const {
    const ChannelState state(op, span, copied_channel(channel));
    __syncthreads();  // the last sequence's history has been read
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int tap = copied_tap(pass);
      const int position = span.position - kHistory + tap;
      copy_async(&shared_memory<Shared>().history[tap][copied_column()], &state.filter_input<kRingRows>(position),
                 position >= 0 && tap < kHistory);
    }
    commit_copies();
  }

  /// The rows share each load of a tap and of an input.
  template <int kRows>
  static __device__ __forceinline__ void filter(float (&y)[kRows], const float (&u)[kRows], int first) {
    auto& shared = shared_memory<Shared>();
    wait_for_copies<0>();
    __syncthreads();
    float inputs[kRows];  // under the current tap, by row
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      shared.history[kHistory + first + row][threadIdx.x] = narrow(u[row]);
      inputs[row] = row > 0 ? widen(shared.history[first + row - 1][threadIdx.x]) : 0;
      y[row] = 0;
    }
#pragma unroll 32
    for (int tap = 0; tap < kMediumTaps; ++tap) {
      const float weight = widen(shared.taps[tap][threadIdx.x]);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        inputs[row] = row + 1 < kRows ? inputs[row + 1] : widen(shared.history[first + row + tap][threadIdx.x]);
        y[row] = fmaf(inputs[row], weight, y[row]);
      }
    }
  }

  static __device__ __forceinline__ void keep(const ChannelState& state, int position, float u) {
    keep_input<kRingRows>(state, position, u);
  }

 private:
  static constexpr int kHistory = kMediumTaps - 1;
  static constexpr int kRunsInRow = kStripChannels / kRun;
  static constexpr int kRowsInPass = kStripChannels / kRunsInRow;
  static constexpr int kPasses = kMediumTaps / kRowsInPass;

  static __device__ __forceinline__ int copied_column() { return static_cast<int>(threadIdx.x % kRunsInRow * kRun); }
  static __device__ __forceinline__ int copied_channel(int channel) {
    return channel - static_cast<int>(threadIdx.x) + copied_column();
  }
  static __device__ __forceinline__ int copied_tap(int pass) {
    return pass * kRowsInPass + static_cast<int>(threadIdx.x / kRunsInRow);
  }
};

class ModalStep {
 public:
  using Shared = void;
  static constexpr bool kRounded = false;
  static constexpr int kRingRows = 0;
  static constexpr int kResidentBlocks = 10;

  __device__ __forceinline__ ModalStep(const HyenaFilter& filter, int channel) {
#pragma unroll
    for (int group = 0; group < kModeGroups; ++group) groups_[group].load_filter(filter, group, channel);
  }

  __device__ __forceinline__ void fetch(const HyenaOp& op, const Span& span, int channel) {
    const ChannelState state(op, span, channel);
#pragma unroll
    for (int group = 0; group < kModeGroups; ++group) groups_[group].load_state(state, group, span.position);
  }

  __device__ __forceinline__ float advance(float u) {
    float shares[kModeGroups];
#pragma unroll
    for (int group = 0; group < kModeGroups; ++group) shares[group] = groups_[group].advance(u);
    return sum_of_shares(shares);
  }

  template <int kRows>
  __device__ __forceinline__ void filter(float (&y)[kRows], const float (&u)[kRows], int /*first*/) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) y[row] = advance(u[row]);
  }

  __device__ __forceinline__ void keep(const ChannelState& state, int /*position*/ = 0, float /*u*/ = 0) const {
#pragma unroll
    for (int group = 0; group < kModeGroups; ++group) groups_[group].store_state(state, group);
  }

 private:
  ModeGroup groups_[kModeGroups];
};

}  // namespace replisome::kernels::cuda::hyena
