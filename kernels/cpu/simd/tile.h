#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/simd/fp16.h"
#include "kernels/cpu/simd/vector.h"

// The one inner loop of every matrix product. Each sum is a single chain along the inputs, in fp32, so its bits depend
// neither on the tile that holds it nor on where the chain is paused.
namespace replisome::kernels::cpu::simd {

enum class Operands : uint8_t {
  kFloats,         // float rows, float columns
  kFloatsByPairs,  // float rows, bf16 pairs as columns
  kPairs,          // bf16 pairs on both sides
  kFloatsByCodes,  // float rows, four E4M3 codes as columns
};

template <Operands kOperands>
constexpr int kInputsPerStep = kOperands == Operands::kFloats          ? 1
                               : kOperands == Operands::kFloatsByCodes ? 4
                                                                       : 2;

template <Operands kOperands>
constexpr int kRowWordsPerStep = kOperands == Operands::kPairs ? 1 : kInputsPerStep<kOperands>;

struct Tile {
  const uint32_t* rows;
  size_t row_stride;
  const uint32_t* columns;  // [steps][kColumnStride]
  int steps;
  float* sums;
  size_t sum_stride;
  bool resume;         // start from `sums`, not from zero
  uintptr_t prefetch;  // an address, valid or not, that moves on by prefetch_stride a step
  size_t prefetch_stride;
};

/// Follows Tile::prefetch by one line a step, into the second-level cache.
class PrefetchLine {
 public:
  REPLISOME_INLINE explicit PrefetchLine(const Tile& tile) : address_(tile.prefetch), stride_(tile.prefetch_stride) {}

  REPLISOME_INLINE void step() {
    __builtin_prefetch(bits_as<const void*>(address_), 0, 2);
    address_ += stride_;
  }

 private:
  uintptr_t address_;
  size_t stride_;
};

/// For a tile that waits on memory. A core draws more from several pages than from one, so this takes the group of
/// pages after Tile::prefetch side by side, into the first-level cache.
class PrefetchPages {
 public:
  REPLISOME_INLINE explicit PrefetchPages(const Tile& tile)
      : address_((tile.prefetch / kGroupBytes + 1) * kGroupBytes + tile.prefetch % kGroupBytes / kPages),
        stride_(tile.prefetch_stride / kPages) {}

  REPLISOME_INLINE void step() {
    REPLISOME_UNROLL
    for (size_t page = 0; page < kPages; ++page) __builtin_prefetch(bits_as<const void*>(address_ + page * kPageBytes));
    address_ += stride_;
    if (address_ % kPageBytes < stride_) [[unlikely]]
      address_ += kGroupBytes - kPageBytes;
  }

 private:
  static constexpr size_t kPages = 3;
  static constexpr size_t kPageBytes = 4096;
  static constexpr size_t kGroupBytes = kPages * kPageBytes;

  uintptr_t address_;
  size_t stride_;
};

template <class S, int kRows, int kVectors>
REPLISOME_INLINE void add_products(Floats<S> (&sums)[kRows][kVectors], const uint32_t* rows, size_t row_stride,
                                   const Floats<S> (&columns)[kVectors]) {
  // GCC would give each input of each row an offset of its own, and spill them.
  if constexpr (kRows > 1) asm("" : "+r"(rows));
  REPLISOME_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const auto value = splat<Floats<S>>(load<float>(rows + r * row_stride));
    REPLISOME_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = S::fma(value, columns[v], sums[r][v]);
  }
}

template <class S, Operands kOperands, int kRows, int kVectors>
REPLISOME_INLINE void multiply_step(Floats<S> (&sums)[kRows][kVectors], const uint32_t* rows, size_t row_stride,
                                    const uint32_t* columns) {
  if constexpr (kOperands == Operands::kPairs) {
    REPLISOME_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const auto pair = splat<Words<S>>(load<uint32_t>(rows + r * row_stride));
      REPLISOME_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = S::dot(load<Words<S>>(columns + v * S::kLanes), pair, sums[r][v]);
    }
  } else if constexpr (kOperands == Operands::kFloats) {
    Floats<S> values[kVectors];
    REPLISOME_UNROLL
    for (int v = 0; v < kVectors; ++v) values[v] = load<Floats<S>>(columns + v * S::kLanes);
    add_products<S>(sums, rows, row_stride, values);
  } else if constexpr (kOperands == Operands::kFloatsByCodes) {
    CodesAsFp16<S> halves[kVectors];
    REPLISOME_UNROLL
    for (int v = 0; v < kVectors; ++v) halves[v].read(reinterpret_cast<const std::byte*>(columns + v * S::kLanes));
    REPLISOME_UNROLL
    for (int input = 0; input < kInputsPerStep<kOperands>; ++input) {
      Floats<S> values[kVectors];
      REPLISOME_UNROLL
      for (int v = 0; v < kVectors; ++v) values[v] = halves[v].widen(input);
      add_products<S>(sums, rows + input, row_stride, values);
    }
  } else if constexpr (requires { S::multiply_step(sums, rows, row_stride, columns); }) {
    S::multiply_step(sums, rows, row_stride, columns);
  } else {
    Floats<S> values[kVectors];
    REPLISOME_UNROLL
    for (int v = 0; v < kVectors; ++v) values[v] = low_halves<S>(load<Words<S>>(columns + v * S::kLanes));
    add_products<S>(sums, rows, row_stride, values);
    asm("" : "+r"(columns));  // load the words again, rather than keep them in registers
    REPLISOME_UNROLL
    for (int v = 0; v < kVectors; ++v) values[v] = high_halves<S>(load<Words<S>>(columns + v * S::kLanes));
    add_products<S>(sums, rows + 1, row_stride, values);
  }
}

/// sums[kRows][kVectors * kLanes]
template <class S, Operands kOperands, int kRows, int kVectors, int kColumnStride, class Prefetch>
[[gnu::noinline]] void multiply_full_tile(const Tile& task) {
  const Tile tile = task;
  Floats<S> sums[kRows][kVectors];
  REPLISOME_UNROLL
  for (int r = 0; r < kRows; ++r) {
    REPLISOME_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = tile.resume ? load_floats<S>(tile.sums + r * tile.sum_stride + v * S::kLanes) : Floats<S>{};
    }
  }
  const uint32_t* rows = tile.rows;
  const uint32_t* columns = tile.columns;
  Prefetch prefetch(tile);
  for (int step = tile.steps; step > 0; --step) {
    prefetch.step();
    multiply_step<S, kOperands>(sums, rows, tile.row_stride, columns);
    rows += kRowWordsPerStep<kOperands>;
    columns += kColumnStride;
  }
  REPLISOME_UNROLL
  for (int r = 0; r < kRows; ++r) {
    REPLISOME_UNROLL
    for (int v = 0; v < kVectors; ++v) store(tile.sums + r * tile.sum_stride + v * S::kLanes, sums[r][v]);
  }
}

/// The same for 1 to kRows rows.
template <class S, Operands kOperands, int kRows, int kVectors, int kColumnStride, class Prefetch>
REPLISOME_INLINE void multiply_tile(const Tile& tile, int rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return multiply_tile<S, kOperands, kRows - 1, kVectors, kColumnStride, Prefetch>(tile, rows);
  }
  multiply_full_tile<S, kOperands, kRows, kVectors, kColumnStride, Prefetch>(tile);
}

}  // namespace replisome::kernels::cpu::simd
