#pragma once

#include "kernels/collective.h"
#include "kernels/cpu/workers.h"

// The operations that take in what ranks have exchanged.
namespace replisome::kernels::cpu {

/// One row of the sum, on the calling thread.
void add_row(const AddOp& op, size_t row);

void run_add(Workers& workers, const AddOp& op);
void run_join(Workers& workers, const JoinOp& op);

}  // namespace replisome::kernels::cpu
