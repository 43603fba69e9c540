#include <immintrin.h>

#include "kernels/cpu/simd/make_isa.h"

namespace replisome::kernels::cpu {
namespace {

struct Avx2 {
  static constexpr int kLanes = 8;
  using Floats = float __attribute__((vector_size(32)));
  using Words = uint32_t __attribute__((vector_size(32)));
  using Ints = int32_t __attribute__((vector_size(32)));
  using Shorts = int16_t __attribute__((vector_size(32)));
  using Halves = uint16_t __attribute__((vector_size(16)));

  // Twelve sums, and the operands in the other four registers.
  static constexpr int kTileRows = 4;
  static constexpr int kTileVectors = 3;
  static constexpr int kAttentionRows = 6;
  static constexpr int kAttentionVectors = 2;
  static constexpr bool kHasDot = false;

  REPLISOME_INLINE static Floats fma(Floats a, Floats b, Floats sum) { return _mm256_fmadd_ps(a, b, sum); }
  REPLISOME_INLINE static Words zero_extend(const Bf16* from) {
    return simd::bits_as<Words>(_mm256_cvtepu16_epi32(simd::load<__m128i>(from)));
  }
};

}  // namespace

constinit const Isa kAvx2 = simd::make_isa<Avx2>("avx2");

}  // namespace replisome::kernels::cpu
