#pragma once

#include <memory>

#include "kernels/collective.h"

namespace replisome::kernels::cpu {

/// Links processes of one machine. An exchange copies nothing: it is one barrier, after which each rank reads the
/// others' parts where they were written. Once one has thrown, so do all later ones.
std::unique_ptr<Collective> open_shared_collective(const CollectiveOptions& options);

}  // namespace replisome::kernels::cpu
