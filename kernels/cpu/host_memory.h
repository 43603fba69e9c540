#pragma once

#include <cstddef>
#include <span>

#include "kernels/backend.h"

namespace replisome::kernels::cpu {

/// Aligned to a cache line. Large blocks use huge pages, and take no memory until they are written.
Memory allocate_host(size_t bytes);

/// A memcpy whose large destinations go around the caches: they are not read first, and they evict nothing.
void copy_to_memory(std::byte* to, std::span<const std::byte> from);

}  // namespace replisome::kernels::cpu
