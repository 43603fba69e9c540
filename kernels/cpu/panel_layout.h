#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/narrow.h"

// How weights lie in memory. A panel is all inputs of as many outputs as fill a few vectors, one output to a lane.
namespace replisome::kernels::cpu {

/// Narrow panels are made of blocks of inputs: a scale byte for each output, if the format has scales, and then
/// [inputs / codes in a word][vector][lanes] words. Each output has two 16-bit units among a vector's words.
enum class PanelFormat : uint8_t {
  kBf16,   // [inputs / 2][width] pairs
  kFp8,    // a vector's units are [2][lanes]
  kMxfp8,  // the same. A scale is the exponent field of a float, kE4m3Lowering times too large
  kNvfp4,  // units are [lanes / run][2][run]. A scale is bits 20 to 27 of a float, kE2m1Raising times too small
  kFp32,   // [inputs][width] floats
};

/// E4M3 codes are widened by way of fp16, whose exponent's bias makes them this much too small.
constexpr float kE4m3Lowering = 0x1p8F;
/// E2M1 codes are widened this much too large, so that a shift alone makes a float of their scale.
constexpr float kE2m1Raising = 0x1p117F;

/// A kernel may load this many bytes past the last panel, and ignore them.
constexpr size_t kPanelOverread = 3;

// These are always inlined, as all that the instruction sets' files call must be.

[[gnu::always_inline]] constexpr int divide_up(int value, int by) { return (value + by - 1) / by; }

[[gnu::always_inline]] constexpr bool has_scales(PanelFormat format) {
  return format == PanelFormat::kMxfp8 || format == PanelFormat::kNvfp4;
}

[[gnu::always_inline]] constexpr int block_inputs(PanelFormat format) {
  return format == PanelFormat::kMxfp8 ? kMxfp8Block : kNvfp4Block;
}

[[gnu::always_inline]] constexpr int weights_in_word(PanelFormat format) {
  if (format == PanelFormat::kFp32) return 1;
  return format == PanelFormat::kBf16 ? 2 : format == PanelFormat::kNvfp4 ? 8 : 4;
}

/// Of a panel's first `inputs`.
[[gnu::always_inline]] constexpr size_t panel_bytes(PanelFormat format, int inputs, int width) {
  const size_t scales = has_scales(format) ? divide_up(inputs, block_inputs(format)) : 0;
  return (inputs / weights_in_word(format) * sizeof(uint32_t) + scales) * width;
}

/// For `panels` that are read side by side, each with `bytes_left`: how far on lies what is read `ahead` bytes later.
/// Past their ends, that is in the next such group.
[[gnu::always_inline]] constexpr size_t distance_ahead(size_t ahead, size_t bytes_left, int panels,
                                                       size_t panel_bytes) {
  return ahead < bytes_left ? ahead : ahead + (panels - 1) * panel_bytes;
}

}  // namespace replisome::kernels::cpu
