#pragma once

#include "kernels/cpu/workers.h"

namespace replisome::kernels::cpu {

void run_sample(Workers& workers, const SampleOp& op);

}  // namespace replisome::kernels::cpu
