#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/checkpoint/pickle.h"
#include "kernels/bf16.h"

namespace replisome::engine {

enum class StoredType : uint8_t { kBf16, kFp16, kFp32, kFp64, kUint8, kInt64 };

size_t stored_size(StoredType type);
constexpr bool is_floating(StoredType type) { return type != StoredType::kUint8 && type != StoredType::kInt64; }

/// A flat array that tensors are views of.
struct Storage {
  StoredType type = StoredType::kUint8;
  std::string key;
  int64_t elements = 0;

  /// From the persistent id that torch.save writes. Throws InputError.
  static Storage from_pickle(const PickleValue& id);
  uint64_t bytes() const { return static_cast<uint64_t>(elements) * stored_size(type); }
};

/// Fills `out` from a byte offset in a storage.
using StorageReader = std::function<void(uint64_t offset, std::span<char> out)>;

/// Where a tensor's elements lie in its storage.
class TensorView {
 public:
  /// The call that describes the tensor, if `value` is a tensor or a parameter; its item 0 is the storage. Else null.
  static const PickleValue* find_call(const PickleValue& value);

  /// Throws InputError unless every element lies within the storage.
  TensorView(const PickleValue& call, Storage storage);
  TensorView(Storage storage, int64_t offset, std::vector<int64_t> shape, std::vector<int64_t> strides);
  /// All of the storage, flat.
  explicit TensorView(const Storage& storage) : TensorView(storage, 0, {storage.elements}, {1}) {}

  const Storage& storage() const { return storage_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t elements() const { return elements_; }

  /// Row-major, as Bf16 or float from a floating-point storage, or as char or int64_t from one of that type.
  template <typename Element>
  std::vector<Element> read(const StorageReader& reader) const;

 private:
  template <typename Element, typename Stored>
  std::vector<Element> read_from(const StorageReader& reader) const;
  bool is_contiguous() const;

  Storage storage_;
  int64_t offset_;
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
  int64_t elements_ = 1;
  int64_t extent_ = 1;  // from the first element to the last, in the storage
};

}  // namespace replisome::engine
