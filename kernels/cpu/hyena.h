#pragma once

#include <span>

#include "kernels/cpu/fft_filter.h"
#include "kernels/cpu/workers.h"

namespace replisome::kernels::cpu {

void run_hyena(Workers& workers, const FftFilter& fft, const HyenaOp& op);
/// See Backend::commit().
void run_commit(Workers& workers, std::span<const HyenaOp> layers);

}  // namespace replisome::kernels::cpu
