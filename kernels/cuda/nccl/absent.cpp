#include "kernels/cuda/nccl/collective.h"

namespace replisome::kernels::cuda {

void require_nccl() {
  throw NoGpu("a split needs NCCL, and this program was built without it; run `make cuda-toolkit`, then build again");
}

std::unique_ptr<Collective> open_nccl_collective(const Context& /*context*/, Copies& /*copies*/, Graphs& /*graphs*/,
                                                 const CollectiveOptions& /*options*/) {
  require_nccl();
  return nullptr;
}

}  // namespace replisome::kernels::cuda
