#pragma once

#include <cstddef>

#include "kernels/cpu/simd/vector.h"

namespace replisome::kernels::cpu::simd {

/// Reads `streams` equal parts side by side, prefetching `ahead` bytes on unless that is 0. Processors differ in
/// what they need to reach their bandwidth.
template <class S>
uint32_t stream(const std::byte* memory, size_t bytes, int streams, size_t ahead) {
  constexpr size_t kBurst = 256;
  const size_t part = bytes / streams / kBurst * kBurst;
  Words<S> seen{};
  for (size_t at = 0; at < part; at += kBurst) {
    for (int i = 0; i < streams; ++i) {
      Words<S> burst{};
      REPLISOME_UNROLL
      for (size_t offset = 0; offset < kBurst; offset += sizeof(seen)) {
        const uintptr_t address = reinterpret_cast<uintptr_t>(memory) + i * part + at + offset;
        if (ahead > 0 && offset % 64 == 0) __builtin_prefetch(bits_as<const void*>(address + ahead), 0, 2);
        burst |= load<Words<S>>(memory + i * part + at + offset);
      }
      seen |= burst;
    }
  }
  uint32_t all = 0;
  for (int lane = 0; lane < S::kLanes; ++lane) all |= seen[lane];
  return all;
}

/// The instruction of the bf16 product, with no loads and no dependence that could stall it.
template <class S>
double spin(int64_t rounds) {
  constexpr int kChains = S::kTileRows * S::kTileVectors;
  volatile float opaque = 0.5F;
  const auto factor = splat<Floats<S>>(float{opaque});
  Floats<S> chains[kChains];
  REPLISOME_UNROLL
  for (int i = 0; i < kChains; ++i) chains[i] = splat<Floats<S>>(float{opaque});
  for (int64_t round = 0; round < rounds; ++round) {
    REPLISOME_UNROLL
    for (int i = 0; i < kChains; ++i) {
      if constexpr (S::kHasDot) {
        chains[i] = S::dot(bits_as<Words<S>>(factor), bits_as<Words<S>>(factor), chains[i]);
      } else {
        chains[i] = S::fma(chains[i], factor, factor);
      }
    }
  }
  REPLISOME_UNROLL
  for (int i = 0; i < kChains; ++i) opaque = sum_of_lanes<S>(chains[i])[0];
  return static_cast<double>(rounds) * kChains * S::kLanes * (S::kHasDot ? 4 : 2);
}

}  // namespace replisome::kernels::cpu::simd
