#pragma once

#include <cstddef>

#include "kernels/backend.h"

namespace replisome::kernels::cpu {

/// Aligned to a cache line. Large blocks use huge pages, and take no memory until they are written.
Memory allocate_host(size_t bytes);

size_t physical_memory_bytes();

}  // namespace replisome::kernels::cpu
