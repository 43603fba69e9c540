#include "engine/ranks/board.h"

#include <sys/mman.h>

#include <system_error>

namespace replisome::engine {

std::shared_ptr<Board> map_board(int descriptor) {
  void* const memory = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mapping the ranks' memory");
  return {static_cast<Board*>(memory), [](Board* board) { munmap(board, sizeof(Board)); }};
}

void Pulse::beat() {
  ++own_.beats;
  const std::lock_guard lock(mutex_);
  if (backend_ != nullptr) own_.progress = backend_->progress();
}

Pledge Pulse::watch(const kernels::Backend& backend) {
  const auto set = [this](const kernels::Backend* watched) {
    const std::lock_guard lock(mutex_);
    backend_ = watched;
  };
  set(&backend);
  return {this, [set](const void* /*pulse*/) { set(nullptr); }};
}

}  // namespace replisome::engine
