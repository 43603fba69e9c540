#include "kernels/check/arena.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace replisome::kernels::check {

std::byte* Arena::place_bytes(std::span<const std::byte> bytes) {
  std::vector<std::byte> guarded(bytes.size() + 2 * kSentinelBytes, kSentinel);
  std::copy(bytes.begin(), bytes.end(), guarded.begin() + kSentinelBytes);
  std::byte* const first = arrays_.emplace_back(Array{backend_.allocate(guarded.size()), bytes.size()}).memory.get();
  backend_.upload(first, guarded);
  return first + kSentinelBytes;
}

void* Arena::place_activations(const std::vector<float>& values) {
  if (backend_.activation_type() == ElementType::kFp32) return place(values);
  std::vector<Bf16> narrow(values.size());
  std::transform(values.begin(), values.end(), narrow.begin(), to_bf16);
  return place(narrow);
}

Parts Arena::place_parts(const std::vector<std::vector<float>>& parts) {
  constexpr size_t kGap = 8;
  size_t stride = 0;
  for (const std::vector<float>& part : parts) stride = std::max(stride, part.size() + kGap);
  std::vector<float> values(parts.size() * stride, NAN);
  for (size_t i = 0; i < parts.size(); ++i) std::copy(parts[i].begin(), parts[i].end(), values.data() + i * stride);
  return {static_cast<const std::byte*>(place_activations(values)), stride * size_of(backend_.activation_type()),
          static_cast<int>(parts.size())};
}

std::vector<float> Arena::read_floats(const void* device, size_t count, ElementType type) {
  if (type == ElementType::kFp32) return read(static_cast<const float*>(device), count);
  const std::vector<Bf16> narrow = read(static_cast<const Bf16*>(device), count);
  std::vector<float> values(count);
  std::transform(narrow.begin(), narrow.end(), values.begin(), to_float);
  return values;
}

void Arena::check_sentinels() {
  for (const Array& array : arrays_) {
    for (const size_t offset : {size_t{0}, kSentinelBytes + array.bytes}) {
      const Download download = backend_.queue_download(array.memory.get() + offset, kSentinelBytes);
      const std::byte* sentinels = download();
      if (std::count(sentinels, sentinels + kSentinelBytes, kSentinel) != kSentinelBytes) {
        throw std::runtime_error(offset == 0 ? "it wrote before an array" : "it wrote past an array");
      }
    }
  }
}

}  // namespace replisome::kernels::check
