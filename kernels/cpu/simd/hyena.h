#pragma once

#include "kernels/cpu/isa.h"
#include "kernels/cpu/simd/vector.h"

// The fused Hyena pass. It takes one token after another through the strip's state, which stays in the first-level
// cache, so prefill and decode are the same arithmetic. T is the state's type.
namespace replisome::kernels::cpu::simd {

template <class S>
constexpr int kStripVectors = kStripChannels / S::kLanes;

/// The 3-tap filter of gate, a or b (`part`) for one vector of channels. Advances the ring of projections.
template <class S, class T>
REPLISOME_INLINE Floats<S> filter_input(const float* projection, const float* taps, T* ring, int position, int part) {
  constexpr int kRow = 3 * kStripChannels;
  static_assert(StripLayout::kProjectionRows == 2);
  T* oldest = ring + position % 2 * kRow + part * kStripChannels;
  const T* previous = ring + (position + 1) % 2 * kRow + part * kStripChannels;
  taps += part * kStripChannels;
  Floats<S> sum = load_floats<S>(oldest) * load_floats<S>(taps);
  sum = S::fma(load_floats<S>(previous), load_floats<S>(taps + kRow), sum);
  return S::fma(store_floats<S>(oldest, load_floats<S>(projection)), load_floats<S>(taps + 2 * kRow), sum);
}

template <class S, class T>
REPLISOME_INLINE void filter_by_taps(const HyenaStrip& strip, T* ring, int position, Floats<S>* u, Floats<S>* y) {
  const int mask = strip.layout.ring_rows - 1;
  REPLISOME_UNROLL
  for (int v = 0; v < kStripVectors<S>; ++v) {
    u[v] = store_floats<S>(ring + (position & mask) * kStripChannels + v * S::kLanes, u[v]);
  }
  if (strip.output == nullptr) return;
  const int oldest = position + 1 - strip.filter.tap_count;
  for (int tap = 0; tap < strip.filter.tap_count; ++tap) {
    const T* values = ring + ((oldest + tap) & mask) * kStripChannels;
    const Bf16* taps = strip.filter.taps + tap * kStripChannels;
    REPLISOME_UNROLL
    for (int v = 0; v < kStripVectors<S>; ++v) {
      y[v] = S::fma(load_floats<S>(values + v * S::kLanes), load_floats<S>(taps + v * S::kLanes), y[v]);
    }
  }
}

template <class S>
REPLISOME_INLINE void filter_by_modes(const HyenaFilter& filter, float* modes, const Floats<S>* u, Floats<S>* y) {
  for (int mode = 0; mode < kModes; ++mode) {
    REPLISOME_UNROLL
    for (int v = 0; v < kStripVectors<S>; ++v) {
      const int at = mode * kStripChannels + v * S::kLanes;
      const Floats<S> state = S::fma(load_floats<S>(filter.poles + at), load_floats<S>(modes + at), u[v]);
      store(modes + at, state);
      y[v] = S::fma(load_floats<S>(filter.residues + at), state, y[v]);
    }
  }
}

template <class S, class T>
void filter_strip(const HyenaStrip strip) {
  using F = Floats<S>;
  constexpr int kRowsAhead = 4;  // rows lie too far apart for the hardware to prefetch
  T* const projection_ring = reinterpret_cast<T*>(strip.state);
  std::byte* const inner = strip.state + strip.layout.inner_offset();
  const size_t width = strip.width;

  for (int row = 0; row < strip.rows; ++row) {
    const int position = strip.position + row;
    const float* projections = strip.projections + row * 3 * width;
    float* output = strip.output != nullptr ? strip.output + row * width : nullptr;
    if (row + kRowsAhead < strip.rows) {
      for (int at = 0; at < kStripChannels; at += 16) {
        for (int part = 0; part < 3; ++part) __builtin_prefetch(projections + (3 * kRowsAhead + part) * width + at);
        if (output != nullptr) __builtin_prefetch(output + kRowsAhead * width + at, 1);
      }
    }

    F gate[kStripVectors<S>];
    F u[kStripVectors<S>];
    for (int v = 0; v < kStripVectors<S>; ++v) {
      const int at = v * S::kLanes;
      const auto filtered = [&](int part) {
        return filter_input<S>(projections + part * width + at, strip.filter.input_taps + at, projection_ring + at,
                               position, part);
      };
      gate[v] = filtered(0);
      u[v] = filtered(1) * filtered(2);
    }
    if (strip.filter_inputs != nullptr) {
      std::memcpy(strip.filter_inputs + row * kStripChannels, u, sizeof(u));
      std::memcpy(output, gate, sizeof(gate));
      continue;
    }

    F y[kStripVectors<S>] = {};
    if (strip.filter.tap_count > 0) {
      filter_by_taps<S>(strip, reinterpret_cast<T*>(inner), position, u, y);
    } else {
      filter_by_modes<S>(strip.filter, reinterpret_cast<float*>(inner), u, y);
    }
    if (output == nullptr) continue;
    REPLISOME_UNROLL
    for (int v = 0; v < kStripVectors<S>; ++v) {
      if (strip.filter.skip != nullptr) y[v] = S::fma(load_floats<S>(strip.filter.skip + v * S::kLanes), u[v], y[v]);
      store(output + v * S::kLanes, gate[v] * y[v]);
    }
  }
}

template <class S>
void hyena(const HyenaStrip& strip) {
  if (strip.position == 0) std::memset(strip.state, 0, strip.layout.bytes());
  if (strip.layout.type == ElementType::kBf16) {
    filter_strip<S, Bf16>(strip);
  } else {
    filter_strip<S, float>(strip);
  }
}

}  // namespace replisome::kernels::cpu::simd
