#pragma once

#include "kernels/cuda/context.h"

// The operations that take in what ranks have exchanged. All arrays are aligned to 16 bytes.
namespace replisome::kernels::cuda {

/// Throws if the kernels cannot take it.
void require_a_usable(const AddOp& op);

void run_add(const Context& context, const AddOp& op);
void run_join(const Context& context, const JoinOp& op);

}  // namespace replisome::kernels::cuda
