#pragma once

#include "kernels/cpu/workers.h"
#include "kernels/draft_operations.h"

namespace replisome::kernels::cpu {

void run_relax(Workers& workers, const RelaxOp& op);

}  // namespace replisome::kernels::cpu
