#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace replisome::engine {

/// The number of a slot or page. It returns to its pool when the last copy goes, on whichever thread that is.
using Lease = std::shared_ptr<const int32_t>;

/// Lends the numbers below a capacity, the last returned first, so that memory in use stays small and warm.
class Pool {
 public:
  Pool(int capacity, std::function<void()> on_return);
  /// Leases may outlive the pool, but `on_return` is called no more.
  ~Pool();
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  int capacity() const { return capacity_; }
  int available() const;
  /// One must be available.
  Lease take();

 private:
  struct Shelf {
    std::mutex mutex;
    std::vector<int32_t> free;
    std::function<void()> on_return;
  };

  int capacity_;
  std::shared_ptr<Shelf> shelf_ = std::make_shared<Shelf>();
};

}  // namespace replisome::engine
