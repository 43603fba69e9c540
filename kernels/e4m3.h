#pragma once

#include <bit>
#include <cstdint>

namespace replisome::kernels {

constexpr float kE4m3Max = 448;
constexpr int kE4m3MinExponent = -6;

/// The nearest E4M3 value, ties to even, saturating. A NaN stays one.
constexpr float round_to_e4m3(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  auto magnitude = std::bit_cast<float>(bits & 0x7fffffffU);
  if (magnitude > kE4m3Max) magnitude = kE4m3Max;
  const float floor = magnitude > 0x1p-6F ? magnitude : 0x1p-6F;
  // Adding 2^20 times the leading bit leaves three fraction bits, and the addition does the rounding.
  const float shift = std::bit_cast<float>(std::bit_cast<uint32_t>(floor) & 0x7f800000U) * 0x1p20F;
  return std::bit_cast<float>(std::bit_cast<uint32_t>((magnitude + shift) - shift) | (bits & 0x80000000U));
}

}  // namespace replisome::kernels
