#pragma once

#include "kernels/cpu/simd/make_isa.h"

// Include the intrinsics first: <immintrin.h>, or an emulation of it where the tests run without AVX-512.
namespace replisome::kernels::cpu::simd {

/// `Local` is any type from an unnamed namespace.
template <class Local>
struct Avx512 {
  static constexpr int kLanes = 16;
  using Floats = float __attribute__((vector_size(64)));
  using Words = uint32_t __attribute__((vector_size(64)));
  using Ints = int32_t __attribute__((vector_size(64)));
  using Shorts = int16_t __attribute__((vector_size(64)));
  using Halves = uint16_t __attribute__((vector_size(32)));

  // Twenty-four sums. Eight decoding sequences pass over the weights once.
  static constexpr int kTileRows = 8;
  static constexpr int kTileVectors = 3;
  static constexpr int kAttentionRows = 6;
  static constexpr int kAttentionVectors = 4;
  static constexpr bool kHasDot = true;

  REPLISOME_INLINE static Floats fma(Floats a, Floats b, Floats sum) { return _mm512_fmadd_ps(a, b, sum); }
  REPLISOME_INLINE static Floats dot(Words a, Words b, Floats sum) {
    return _mm512_dpbf16_ps(sum, bits_as<__m512bh>(a), bits_as<__m512bh>(b));
  }
  REPLISOME_INLINE static Words zero_extend(const Bf16* from) {
    // The unmasked intrinsic is the same instruction, but draws a false warning from GCC 12.
    return bits_as<Words>(_mm512_maskz_cvtepu16_epi32(0xffff, load<__m256i>(from)));
  }
};

}  // namespace replisome::kernels::cpu::simd
