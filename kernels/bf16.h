#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace replisome::kernels {

/// The upper half of a float.
enum class Bf16 : uint16_t {};

constexpr float to_float(Bf16 value) { return std::bit_cast<float>(static_cast<uint32_t>(value) << 16); }

/// Rounds to nearest, ties to even. A NaN stays one.
constexpr Bf16 to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return static_cast<Bf16>((bits >> 16) | 0x40U);
  return static_cast<Bf16>((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

constexpr float round_to_bf16(float value) { return to_float(to_bf16(value)); }

enum class ElementType : uint8_t { kBf16, kFp32 };

constexpr size_t size_of(ElementType type) { return type == ElementType::kBf16 ? 2 : 4; }

}  // namespace replisome::kernels
