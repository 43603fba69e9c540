#include "engine/state/pool.h"

#include <stdexcept>

namespace replisome::engine {

Pool::Pool(int capacity, std::function<void()> on_return) : capacity_(capacity) {
  shelf_->on_return = std::move(on_return);
  for (int32_t number = capacity - 1; number >= 0; --number) shelf_->free.push_back(number);
}

Pool::~Pool() {
  const std::lock_guard lock(shelf_->mutex);
  shelf_->on_return = nullptr;
}

int Pool::available() const {
  const std::lock_guard lock(shelf_->mutex);
  return static_cast<int>(shelf_->free.size());
}

Lease Pool::take() {
  std::unique_lock lock(shelf_->mutex);
  if (shelf_->free.empty()) throw std::logic_error("the pool is empty");
  const int32_t taken = shelf_->free.back();
  shelf_->free.pop_back();
  lock.unlock();
  return {new int32_t(taken), [shelf = shelf_](const int32_t* number) {
            const std::unique_ptr<const int32_t> owned(number);
            const std::lock_guard returning(shelf->mutex);
            shelf->free.push_back(*number);
            if (shelf->on_return) shelf->on_return();
          }};
}

}  // namespace replisome::engine
