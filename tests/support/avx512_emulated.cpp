// The AVX-512 kernels' own source, with SIMDe standing in for the three intrinsics, so that any machine tests it.
#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/dpbf16.h>
#include <simde/x86/avx512/fmadd.h>

#include <cstdint>
#include <cstring>

#ifndef _mm512_maskz_cvtepu16_epi32
namespace {

/// SIMDe 0.7.4 lacks this one.
simde__m512i zero_extend_masked(unsigned mask, simde__m256i narrow) {
  uint16_t from[16];
  uint32_t to[16];
  std::memcpy(from, &narrow, sizeof(from));
  for (int lane = 0; lane < 16; ++lane) to[lane] = ((mask >> lane) & 1U) != 0 ? from[lane] : 0;
  return __builtin_bit_cast(simde__m512i, to);
}

}  // namespace
#define _mm512_maskz_cvtepu16_epi32 zero_extend_masked  // NOLINT(readability-identifier-naming)
#endif

#include "kernels/cpu/simd/avx512.h"
#include "tests/support/isas.h"

namespace replisome::testing {
namespace {

struct Emulated;
constinit const kernels::cpu::Isa kAvx512Emulated =
    kernels::cpu::simd::make_isa<kernels::cpu::simd::Avx512<Emulated>>("avx512_emulated");

}  // namespace

std::vector<const kernels::cpu::Isa*> isas_under_test() {
  std::vector<const kernels::cpu::Isa*> isas = kernels::cpu::supported_isas();
  isas.push_back(&kAvx512Emulated);
  return isas;
}

}  // namespace replisome::testing
