#pragma once

#include "kernels/cpu/workers.h"

namespace replisome::kernels::cpu {

void run_attention(Workers& workers, const AttentionOp& op);

}  // namespace replisome::kernels::cpu
