#pragma once

#include <gtest/gtest.h>

#include "kernels/cpu/cpu_backend.h"
#include "tests/support/isas.h"
#include "tests/support/numbers.h"

namespace replisome::testing {

class OnEachIsa : public ::testing::TestWithParam<const kernels::cpu::Isa*> {
 protected:
  static std::unique_ptr<kernels::Backend> make_backend(kernels::ElementType precision, int threads = 2) {
    return kernels::cpu::make_cpu_backend({GetParam(), threads, precision, 1200});
  }
};

constexpr kernels::ElementType kPrecisions[] = {kernels::ElementType::kFp32, kernels::ElementType::kBf16};

#define INSTANTIATE_ON_EACH_ISA(Suite)                                                  \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite, ::testing::ValuesIn(testing::isas_under_test()), \
                           [](const auto& isa) { return isa.param->name; })

}  // namespace replisome::testing
