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
  static constexpr int kAttentionRows = 5;
  static constexpr int kAttentionVectors = 2;
  static constexpr bool kHasDot = false;

  REPLISOME_INLINE static Floats fma(Floats a, Floats b, Floats sum) { return _mm256_fmadd_ps(a, b, sum); }
  REPLISOME_INLINE static Words zero_extend(const Bf16* from) {
    return simd::bits_as<Words>(_mm256_cvtepu16_epi32(simd::load<__m128i>(from)));
  }

  /// simd::multiply_step() for a full tile of floats by pairs. It needs all 16 registers, and GCC would spill sums.
  REPLISOME_INLINE static void multiply_step(Floats (&sums)[4][3], const uint32_t* rows, size_t row_stride,
                                             const uint32_t* columns) {
    // clang-format off
#define REPLISOME_ROW(address, first, second, third)  \
    "vbroadcastss " address ", %%ymm15\n"             \
    "vfmadd231ps %%ymm12, %%ymm15, %" #first "\n"     \
    "vfmadd231ps %%ymm13, %%ymm15, %" #second "\n"    \
    "vfmadd231ps %%ymm14, %%ymm15, %" #third "\n"
#define REPLISOME_ROWS(offset)                                \
    REPLISOME_ROW(#offset "(%[rows])", 0, 1, 2)               \
    REPLISOME_ROW(#offset "(%[rows], %[one])", 3, 4, 5)       \
    REPLISOME_ROW(#offset "(%[rows], %[one], 2)", 6, 7, 8)    \
    REPLISOME_ROW(#offset "(%[rows], %[three])", 9, 10, 11)
    asm("vmovdqu (%[columns]), %%ymm12\n"
        "vmovdqu 32(%[columns]), %%ymm13\n"
        "vmovdqu 64(%[columns]), %%ymm14\n"
        "vpslld $16, %%ymm12, %%ymm12\n"
        "vpslld $16, %%ymm13, %%ymm13\n"
        "vpslld $16, %%ymm14, %%ymm14\n"
        REPLISOME_ROWS(0)
        "vbroadcastss %[high], %%ymm15\n"
        "vpand (%[columns]), %%ymm15, %%ymm12\n"
        "vpand 32(%[columns]), %%ymm15, %%ymm13\n"
        "vpand 64(%[columns]), %%ymm15, %%ymm14\n"
        REPLISOME_ROWS(4)
        : "+x"(sums[0][0]), "+x"(sums[0][1]), "+x"(sums[0][2]), "+x"(sums[1][0]), "+x"(sums[1][1]), "+x"(sums[1][2]),
          "+x"(sums[2][0]), "+x"(sums[2][1]), "+x"(sums[2][2]), "+x"(sums[3][0]), "+x"(sums[3][1]), "+x"(sums[3][2])
        : [rows] "r"(rows), [one] "r"(4 * row_stride), [three] "r"(12 * row_stride), [columns] "r"(columns),
          [high] "m"(simd::kHighHalf)
        : "xmm12", "xmm13", "xmm14", "xmm15", "memory");
    // clang-format on
#undef REPLISOME_ROWS
#undef REPLISOME_ROW
  }
};

}  // namespace

constinit const Isa kAvx2 = simd::make_isa<Avx2>("avx2");

}  // namespace replisome::kernels::cpu
