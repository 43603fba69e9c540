// One row times FP8 weights on Zen 3, where conversions from fp16 bound AVX2's kernel at about half the bandwidth.
//
// A code's fields, shifted into those of a float, make its value times 2^-120, which is subnormal if the code is. Zen 3
// multiplies subnormals at full speed, as Intel's cores do not. The row is raised to match, so each product, and so
// each bit of each sum, is that of AVX2's kernel.
#include "kernels/cpu/fp8_row_zen3.h"

#include <immintrin.h>

namespace replisome::kernels::cpu {
namespace {

constexpr int kLanes = 8;
constexpr int kVectors = 3;  // of a panel
constexpr int kWidth = kVectors * kLanes;
constexpr int kMostInputs = 24576;
constexpr float kRaising = 0x1p120F / kE4m3Lowering;

/// False if a value is too large for that, or NaN.
[[gnu::noinline]] bool raise_row(const uint32_t* row, int inputs, float* raised) {
  __m256 spoiled = _mm256_setzero_ps();
  for (int k = 0; k < inputs; k += kLanes) {
    const __m256 values = _mm256_loadu_ps(reinterpret_cast<const float*>(row + k)) * kRaising;
    _mm256_storeu_ps(raised + k, values);
    spoiled = _mm256_or_ps(spoiled, values * 0.0F);
  }
  return _mm256_movemask_ps(_mm256_cmp_ps(spoiled, spoiled, _CMP_UNORD_Q)) == 0;
}

/// The sums of one vector of each of two panels. Half of a register belongs to each panel.
struct Sums {
  __m256 even_outputs;
  __m256 odd_outputs;

  /// `codes` has one in each 16 bits, with its sign at the top and its other fields at bit 4.
  [[gnu::always_inline]] void add(__m256i codes, __m256 input) {
    const __m256i odd = codes & _mm256_set1_epi32(static_cast<int>(0x87f00000));
    const __m256i even = _mm256_slli_epi32(codes, 16) & _mm256_set1_epi32(static_cast<int>(0x87f00000));
    even_outputs = _mm256_fmadd_ps(input, _mm256_castsi256_ps(even), even_outputs);
    odd_outputs = _mm256_fmadd_ps(input, _mm256_castsi256_ps(odd), odd_outputs);
  }

  [[gnu::always_inline]] void store(float* first_panel, float* second_panel) const {
    _mm256_storeu2_m128(second_panel, first_panel, _mm256_unpacklo_ps(even_outputs, odd_outputs));
    _mm256_storeu2_m128(second_panel + 4, first_panel + 4, _mm256_unpackhi_ps(even_outputs, odd_outputs));
  }
};

[[gnu::noinline]] void multiply_two_panels(const float* raised, int inputs, const std::byte* codes, size_t panel_bytes,
                                           float* output) {
  constexpr size_t kAheadBytes = 2048;
  Sums sums[kVectors] = {};
  for (int k = 0; k < inputs; k += 4, codes += kWidth * sizeof(uint32_t)) {
    const size_t distance = distance_ahead(kAheadBytes, static_cast<size_t>(inputs - k) * kWidth, 2, panel_bytes);
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; ++half) {
      const uintptr_t ahead = reinterpret_cast<uintptr_t>(codes) + distance + 64 * half;
      __builtin_prefetch(__builtin_bit_cast(const void*, ahead));
      __builtin_prefetch(__builtin_bit_cast(const void*, ahead + panel_bytes));
      const __m256 first_input = _mm256_set1_ps(raised[k + 2 * half]);
      const __m256 second_input = _mm256_set1_ps(raised[k + 2 * half + 1]);
#pragma GCC unroll 3
      for (size_t v = 0; v < kVectors; ++v) {
        const std::byte* const units = codes + (2 * v + half) * sizeof(__m128i);
        const __m256i pairs = _mm256_loadu2_m128i(reinterpret_cast<const __m128i_u*>(units + panel_bytes),
                                                  reinterpret_cast<const __m128i_u*>(units));
        sums[v].add(_mm256_maddubs_epi16(_mm256_set1_epi16(16), pairs), first_input);
        sums[v].add(_mm256_srai_epi16(pairs, 4), second_input);
      }
    }
  }
#pragma GCC unroll 3
  for (size_t v = 0; v < kVectors; ++v) sums[v].store(output + v * kLanes, output + kWidth + v * kLanes);
}

void multiply_on_zen3(const MultiplyPanels& task) {
  float raised[kMostInputs];
  const bool suits = task.row_count == 1 && task.weights == PanelFormat::kFp8 && task.format != RowFormat::kHopper &&
                     task.inputs <= kMostInputs;
  // The row is raised while subnormals still count as zero.
  if (!suits || !raise_row(task.rows, task.inputs, raised)) return kAvx2.products.multiply(task);

  MultiplyPanels left = task;
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(mode & ~_MM_DENORMALS_ZERO_ON);
  for (; left.panel_count >= 2; left.panel_count -= 2, left.panels += 2 * task.panel_bytes, left.sums += 2 * kWidth) {
    multiply_two_panels(raised, task.inputs, left.panels, task.panel_bytes, left.sums);
  }
  _mm_setcsr(mode);
  if (left.panel_count > 0) kAvx2.products.multiply(left);
}

}  // namespace

constinit const decltype(Products::multiply) kMultiplyOnZen3 = multiply_on_zen3;

}  // namespace replisome::kernels::cpu
