#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace replisome::engine {

/// One value of a pickle. Nothing is ever called or imported: a call is recorded with its arguments.
struct PickleValue {
  enum class Kind : uint8_t {
    kNone,
    kInteger,       // `integer`; booleans too
    kOtherNumber,   // a float, or an integer of over 64 bits; no reader needs its value
    kText,          // `text`, UTF-8
    kBytes,         // `text`
    kSequence,      // `items`; tuples and lists
    kDict,          // `items`: key, value, key, value
    kGlobal,        // `text`, as module.name
    kCall,          // `text` is the global, `items` its arguments; `state` if the object was given one
    kPersistentId,  // `items`
  };

  Kind kind = Kind::kNone;
  int64_t integer = 0;
  std::string_view text;
  std::vector<const PickleValue*> items;
  const PickleValue* state = nullptr;

  bool is_call_of(std::string_view global) const { return kind == Kind::kCall && text == global; }

  // These throw InputError for a value of another kind.
  const PickleValue& item(size_t index) const;
  /// An integer that is not negative.
  int64_t count() const;
  /// Bytes, however the protocol spells them.
  std::string bytes() const;
  /// A dict's value for a text key, or null.
  const PickleValue* find(std::string_view key) const;
};

/// A pickle of protocol 2 to 5, read as data. Any bytes are safe: time and memory are bounded, nothing recurses, and a
/// global that PyTorch and Transformer Engine do not use for weights is refused. Throws InputError.
class Pickle {
 public:
  static constexpr size_t kMaxBytes = size_t{64} << 20;
  static constexpr size_t kMaxOperations = size_t{1} << 20;  // a tensor takes about 35

  /// Reads the first pickle in `bytes`, which must outlive this object.
  explicit Pickle(std::string_view bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  /// Values may form cycles.
  const PickleValue& root() const { return *root_; }
  /// The bytes after the pickle's end.
  std::string_view rest() const { return rest_; }

 private:
  std::deque<PickleValue> values_;
  const PickleValue* root_ = nullptr;
  std::string_view rest_;
};

}  // namespace replisome::engine
