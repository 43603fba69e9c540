#include "kernels/cpu/simd/make_isa.h"

namespace replisome::kernels::cpu {
namespace {

/// No intrinsics: the compiler maps these vectors to SSE2, NEON or scalars.
struct Portable {
  static constexpr int kLanes = 4;
  using Floats = float __attribute__((vector_size(16)));
  using Words = uint32_t __attribute__((vector_size(16)));
  using Ints = int32_t __attribute__((vector_size(16)));
  using Shorts = int16_t __attribute__((vector_size(16)));
  using Halves = uint16_t __attribute__((vector_size(8)));

  static constexpr int kTileRows = 3;
  static constexpr int kTileVectors = 3;
  static constexpr int kAttentionRows = 4;
  static constexpr int kAttentionVectors = 2;
  static constexpr bool kHasDot = false;

  REPLISOME_INLINE static Floats fma(Floats a, Floats b, Floats sum) { return a * b + sum; }
  REPLISOME_INLINE static Words zero_extend(const Bf16* from) {
    return __builtin_convertvector(simd::load<Halves>(from), Words);
  }
};

}  // namespace

constinit const Isa kPortable = simd::make_isa<Portable>("portable");

}  // namespace replisome::kernels::cpu
