#pragma once

#include "kernels/cpu/isa.h"

namespace replisome::kernels::cpu {

/// kAvx2's Products::multiply, with the same bits. It runs wherever that does, but is faster only on AMD's cores.
void multiply_on_zen3(const MultiplyPanels& task);

}  // namespace replisome::kernels::cpu
