#include "kernels/cpu/host_memory.h"

#include <sys/mman.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <new>

namespace replisome::kernels::cpu {

Memory allocate_host(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (bytes < kHugePage) {
    constexpr std::align_val_t kLine{64};
    return {static_cast<std::byte*>(::operator new(bytes, kLine)),
            [](std::byte* block) { ::operator delete(block, kLine); }};
  }
  // Mapped directly: in the heap, weights would pin the holes that loading leaves between them.
  const size_t mapped = bytes + kHugePage;
  void* const mapping = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  void* aligned = mapping;
  size_t room = mapped;
  std::align(kHugePage, bytes, aligned, room);
  madvise(aligned, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // only a hint
  return {static_cast<std::byte*>(aligned), [mapping, mapped](std::byte* /*block*/) { munmap(mapping, mapped); }};
}

void copy_to_memory(std::byte* to, std::span<const std::byte> from) {
  size_t done = 0;
#ifdef __x86_64__
  constexpr size_t kLine = 64;
  if (from.size() >= 4096 && reinterpret_cast<uintptr_t>(to) % kLine == 0) {
    for (; done + kLine <= from.size(); done += kLine) {
      const auto* source = reinterpret_cast<const __m128i*>(from.data() + done);
      for (int i = 0; i < 4; ++i)
        _mm_stream_si128(reinterpret_cast<__m128i*>(to + done) + i, _mm_loadu_si128(source + i));
    }
    _mm_sfence();
  }
#endif
  std::copy(from.begin() + static_cast<ptrdiff_t>(done), from.end(), to + done);
}

}  // namespace replisome::kernels::cpu
