#pragma once

#include "kernels/cpu/isa.h"
#include "kernels/cpu/simd/panels.h"

// Products with narrow weights. A code times its scale is exact, and the sums are the chains of tile.h, so the bits are
// those of the same weights in bf16. Few rows widen the codes in registers; more share a widened slice.
namespace replisome::kernels::cpu::simd {

REPLISOME_INLINE constexpr float raised_e2m1(size_t code) {
  constexpr float kMagnitudes[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
  return kMagnitudes[code % 8] * (code < 8 ? kE2m1Raising : -kE2m1Raising);
}

/// The hardware's prefetcher alone falls behind a loop that has this much to do.
constexpr size_t kCodesAheadBytes = 2048;

/// Calls use(vector, k, values) for one block of kPanels panels side by side, in the order of the inputs. The values
/// are the weights of the inputs from k on, as many as a word holds. It prefetches `ahead` bytes on.
template <class S, PanelFormat kFormat, int kPanels, class Use>
REPLISOME_INLINE void widen_block(const std::byte* block, size_t panel_bytes, size_t ahead, int inputs,
                                  const Use& use) {
  constexpr int kCodes = weights_in_word(kFormat);
  constexpr int kVectors = S::kTileVectors;
  constexpr int kStepLines = divide_up(kVectors * sizeof(Words<S>), 64);
  Floats<S> scales[kPanels * kVectors];
  if constexpr (has_scales(kFormat)) {
    REPLISOME_UNROLL
    for (int i = 0; i < kPanels * kVectors; ++i) {
      const Words<S> bytes = S::zero_extend(block + i / kVectors * panel_bytes + i % kVectors * S::kLanes);
      scales[i] = bits_as<Floats<S>>(bytes << (kFormat == PanelFormat::kMxfp8 ? 23 : 20));
    }
    block += kPanelWidth<S>;
  }
  _Pragma("GCC unroll 1") for (int k = 0; k < inputs; k += kCodes, block += kVectors * sizeof(Words<S>)) {
    REPLISOME_UNROLL
    for (int i = 0; i < kPanels * kVectors; ++i) {
      const std::byte* codes = block + i / kVectors * panel_bytes + i % kVectors * sizeof(Words<S>);
      if (i % kVectors < kStepLines) {
        const uintptr_t line = bits_as<uintptr_t>(block) + i / kVectors * panel_bytes + i % kVectors * 64;
        __builtin_prefetch(bits_as<const void*>(line + ahead));
      }
      Floats<S> values[kCodes];
      if constexpr (kFormat == PanelFormat::kNvfp4) {
        S::widen_e2m1(codes, values);
      } else {
        S::widen_e4m3(codes, values);
      }
      if constexpr (has_scales(kFormat)) {
        for (Floats<S>& value : values) value *= scales[i];
      }
      use(i, k, values);
    }
  }
}

template <class S, Operands kOperands, PanelFormat kFormat>
void widen_slice(const std::byte* codes, int inputs, uint32_t* columns) {
  constexpr int kBlock = block_inputs(kFormat);
  constexpr int kStep = kInputsPerStep<kOperands>;
  for (int first = 0; first < inputs; first += kBlock, codes += panel_bytes(kFormat, kBlock, kPanelWidth<S>)) {
    widen_block<S, kFormat, 1>(
        codes, 0, kCodesAheadBytes, smaller(kBlock, inputs - first), [&](int v, int k, const auto& values) {
          for (int i = 0; i < weights_in_word(kFormat); i += kStep) {
            uint32_t* to = columns + (first + k) / kStep * kPanelWidth<S> + i / kStep * kPanelWidth<S> + v * S::kLanes;
            if constexpr (kStep == 2) {
              store(to, paired<S>(values[i], values[i + 1]));
            } else {
              store(to, values[i]);
            }
          }
        });
  }
}

/// Takes kPanels panels at a time from `first_panel` on, and then those that are left.
template <class S, Operands kOperands, PanelFormat kFormat, int kRows, int kPanels>
[[gnu::noinline]] void multiply_few_rows(const MultiplyPanels& panels, int first_panel) {
  constexpr int kBlock = block_inputs(kFormat);
  constexpr int kStep = kInputsPerStep<kOperands>;
  constexpr int kCodes = weights_in_word(kFormat);
  constexpr int kVectors = kPanels * S::kTileVectors;
  constexpr size_t kBlockBytes = panel_bytes(kFormat, kBlock, kPanelWidth<S>);
  const MultiplyPanels task = panels;
  for (; first_panel + kPanels <= task.panel_count; first_panel += kPanels) {
    Floats<S> sums[kRows * kVectors] = {};
    const std::byte* block = task.panels + first_panel * task.panel_bytes;
    const uint32_t* rows = task.rows;
    const auto add = [&](int v, int k, const Floats<S>(&values)[kCodes]) {
      REPLISOME_UNROLL
      for (int i = 0; i < kCodes; i += kStep) {
        REPLISOME_UNROLL
        for (int r = 0; r < kRows; ++r) {
          const uint32_t* input = rows + r * task.row_stride + k / kStep + i / kStep;
          Floats<S>& sum = sums[r * kVectors + v];
          if constexpr (kOperands == Operands::kPairs) {
            sum = S::dot(paired<S>(values[i], values[i + 1]), splat<Words<S>>(load<uint32_t>(input)), sum);
          } else {
            sum = S::fma(splat<Floats<S>>(load<float>(input)), values[i], sum);
          }
        }
      }
    };
    for (int left = task.inputs; left > 0; left -= kBlock, block += kBlockBytes, rows += kBlock / kStep) {
      const size_t ahead = distance_ahead(kCodesAheadBytes, left / kBlock * kBlockBytes, kPanels, task.panel_bytes);
      widen_block<S, kFormat, kPanels>(block, task.panel_bytes, ahead, smaller(kBlock, left), add);
    }
    REPLISOME_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int panel = i / kVectors * task.panel_count + first_panel;
      store(task.sums + panel * kPanelWidth<S> + i % kVectors * S::kLanes, sums[i]);
    }
  }
  if constexpr (kPanels > 1) multiply_few_rows<S, kOperands, kFormat, kRows, 1>(task, first_panel);
}

/// Whether a Tile can take the codes as they lie.
template <class S, Operands kOperands, PanelFormat kFormat>
constexpr bool kTileWidens = (kOperands == Operands::kFloats && kFormat == PanelFormat::kFp8 && ConvertsFp16<S>);

template <class S>
concept WidensToPairs = S::kWidensToPairs;

/// Up to kRows rows leave registers to widen in.
template <class S, Operands kOperands, PanelFormat kFormat,
          int kRows = kTileWidens<S, kOperands, kFormat> ? 1 : S::kTileRows / 2>
void multiply_codes(const MultiplyPanels& task) {
  if constexpr (kTileWidens<S, kOperands, kFormat>) {
    if (task.row_count > 1 && task.row_count <= S::kTileRows) {
      return multiply_one_tile<S, Operands::kFloatsByCodes>(task);
    }
  }
  constexpr Operands kWidened = kFormat == PanelFormat::kFp8 && WidensToPairs<S> ? Operands::kFloatsByPairs : kOperands;
  if (task.row_count > kRows) return multiply_many_rows<S, kWidened>(task, widen_slice<S, kWidened, kFormat>);
  if constexpr (kRows > 1) {
    if (task.row_count < kRows) return multiply_codes<S, kOperands, kFormat, kRows - 1>(task);
  }
  multiply_few_rows<S, kOperands, kFormat, kRows, kRows == 1 ? 2 : 1>(task, 0);
}

}  // namespace replisome::kernels::cpu::simd
