#pragma once

#include "kernels/cpu/fft_filter.h"
#include "kernels/cpu/workers.h"

namespace replisome::kernels::cpu {

void run_hyena(Workers& workers, const FftFilter& fft, const HyenaOp& op);

}  // namespace replisome::kernels::cpu
