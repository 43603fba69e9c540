#pragma once

#include <cstring>
#include <span>
#include <stdexcept>
#include <type_traits>
#include <vector>

// Values between processes of one program, so plain ones go as their bytes. Any other struct lists its members in an
// overload of fields(), which both directions use.
namespace replisome::engine {

class Outgoing {
 public:
  template <class... Values>
  explicit Outgoing(const Values&... values) {
    (*this)(values...);
  }

  template <class... Values>
  void operator()(const Values&... values) {
    (put(values), ...);
  }

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  template <class T>
  void put_plain(const T* values, size_t count) {
    const std::span<const std::byte> raw = std::as_bytes(std::span(values, count));
    bytes_.insert(bytes_.end(), raw.begin(), raw.end());
  }

  template <class T>
  void put(const T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      put_plain(&value, 1);
    } else if constexpr (requires { value.has_value(); }) {
      (*this)(value.has_value(), value.value_or(typename T::value_type()));
    } else if constexpr (requires { value.size(); }) {
      put(value.size());
      if constexpr (std::is_trivially_copyable_v<typename T::value_type>) {
        put_plain(value.data(), value.size());
      } else {
        for (const auto& element : value) put(element);
      }
    } else {
      fields(*this, const_cast<T&>(value));  // NOLINT(cppcoreguidelines-pro-type-const-cast): it only reads them
    }
  }

  std::vector<std::byte> bytes_;
};

class Incoming {
 public:
  explicit Incoming(std::vector<std::byte> bytes) : bytes_(std::move(bytes)) {}

  template <class T>
  T take() {
    T value{};
    get(value);
    return value;
  }

  template <class... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }

 private:
  template <class T>
  void get_plain(T* values, size_t count) {
    const size_t size = count * sizeof(T);
    if (size > bytes_.size() - taken_) throw std::length_error("a message between ranks is cut short");
    if (size > 0) std::memcpy(static_cast<void*>(values), bytes_.data() + taken_, size);
    taken_ += size;
  }

  template <class T>
  void get(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      get_plain(&value, 1);
    } else if constexpr (requires { value.has_value(); }) {
      const bool present = take<bool>();
      value = take<typename T::value_type>();
      if (!present) value.reset();
    } else if constexpr (requires { value.size(); }) {
      const auto size = take<size_t>();
      if constexpr (std::is_trivially_copyable_v<typename T::value_type>) {
        value.resize(size);
        get_plain(value.data(), size);
      } else {
        value.clear();
        for (size_t i = 0; i < size; ++i) value.insert(value.end(), take<typename T::value_type>());
      }
    } else {
      fields(*this, value);
    }
  }

  std::vector<std::byte> bytes_;
  size_t taken_ = 0;
};

}  // namespace replisome::engine
