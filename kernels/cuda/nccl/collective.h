#pragma once

#include "kernels/cuda/copies.h"
#include "kernels/cuda/graphs.h"

namespace replisome::kernels::cuda {

/// Throws NoGpu if NCCL cannot be loaded.
void require_nccl();

/// Its calls go on the context's stream. When it closes, it drops all of `graphs`, since they may hold its
/// communicator.
std::unique_ptr<Collective> open_nccl_collective(const Context& context, Copies& copies, Graphs& graphs,
                                                 const CollectiveOptions& options);

}  // namespace replisome::kernels::cuda
