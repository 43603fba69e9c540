#include "kernels/cpu/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <new>

namespace replisome::kernels::cpu {

Memory allocate_host(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool large = bytes >= kHugePage;
  const std::align_val_t alignment{large ? kHugePage : 64};
  auto* memory = static_cast<std::byte*>(::operator new(bytes, alignment));
  if (large) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // only a hint
  return {memory, [alignment](std::byte* block) { ::operator delete(block, alignment); }};
}

size_t physical_memory_bytes() {
  return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace replisome::kernels::cpu
