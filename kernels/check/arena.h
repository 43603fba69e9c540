#pragma once

#include <cstring>
#include <span>
#include <vector>

#include "kernels/backend.h"

namespace replisome::kernels::check {

/// One case's device memory, on any back end. Each array lies between sentinels, which are NaN in every type.
class Arena {
 public:
  explicit Arena(Backend& backend) : backend_(backend) {}

  template <class T>
  T* place(const std::vector<T>& values) {
    return reinterpret_cast<T*>(place_bytes(std::as_bytes(std::span(values))));
  }
  /// Filled with NaN.
  template <class T>
  T* room(size_t count) {
    return reinterpret_cast<T*>(place_bytes(std::vector(count * sizeof(T), kSentinel)));
  }
  /// In the back end's type. The values should be ones that bf16 holds.
  void* place_activations(const std::vector<float>& values);
  /// As activations, with NaN between them.
  Parts place_parts(const std::vector<std::vector<float>>& parts);
  void* activation_room(size_t count) { return room<std::byte>(count * size_of(backend_.activation_type())); }

  /// These wait for the operations, and throw if any sentinel of the arena has been overwritten.
  void check_sentinels();
  template <class T>
  std::vector<T> read(const T* device, size_t count) {
    check_sentinels();
    std::vector<T> values(count);
    if (count > 0) std::memcpy(values.data(), backend_.queue_download(device, count * sizeof(T))(), count * sizeof(T));
    return values;
  }
  std::vector<float> read_floats(const void* device, size_t count, ElementType type);
  std::vector<float> read_activations(const void* device, size_t count) {
    return read_floats(device, count, backend_.activation_type());
  }

 private:
  static constexpr std::byte kSentinel{0xff};
  static constexpr size_t kSentinelBytes = 256;

  struct Array {
    Memory memory;
    size_t bytes;
  };

  std::byte* place_bytes(std::span<const std::byte> bytes);

  Backend& backend_;
  std::vector<Array> arrays_;
};

}  // namespace replisome::kernels::check
