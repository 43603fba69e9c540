#pragma once

#include <vector>

#include "kernels/cpu/isa.h"

namespace replisome::testing {

/// Those that this processor runs, and AVX-512 in emulation.
std::vector<const kernels::cpu::Isa*> isas_under_test();

}  // namespace replisome::testing
