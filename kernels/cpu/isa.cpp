#include "kernels/cpu/isa.h"

#include "kernels/cpu/fp8_row_zen3.h"

namespace replisome::kernels::cpu {

std::vector<const Isa*> supported_isas() {
  std::vector<const Isa*> isas;
#ifdef __x86_64__
  // Without a bf16 dot product, AVX-512 can make AVX2's very bits where no sum crosses lanes: in the products, where
  // nearly all the time goes, and in Hyena's scan.
  static const Isa kAvx512f = [] {
    Isa isa = kAvx2;
    isa.name = "avx512f";
    isa.products = kAvx512fProducts;
    isa.hyena = kAvx512fHyena;
    return isa;
  }();
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    if (__builtin_cpu_supports("avx512bf16")) isas.push_back(&kAvx512);
    isas.push_back(&kAvx512f);
  }
  static const Isa kAvx2OnZen3 = [] {
    Isa isa = kAvx2;
    isa.products.multiply = kMultiplyOnZen3;
    return isa;
  }();
  // F16C is older than both.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    isas.push_back(__builtin_cpu_is("amdfam19h") ? &kAvx2OnZen3 : &kAvx2);
  }
#endif
  isas.push_back(&kPortable);
  return isas;
}

}  // namespace replisome::kernels::cpu
