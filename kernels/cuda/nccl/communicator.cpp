#include "kernels/cuda/nccl/communicator.h"

#include <chrono>
#include <stdexcept>
#include <utility>

namespace replisome::kernels::cuda {

Communicator::Communicator(const CollectiveOptions& options)
    : given_up_(options.given_up), give_up_(options.give_up), watcher_([this] { watch(); }) {}

Communicator::~Communicator() {
  close();
  watcher_.join();
}

void Communicator::join(const ncclUniqueId& place, int rank, int ranks) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  call("ncclCommInitRankConfig", [&](ncclComm_t) { return nccl().init_rank(&handle_, ranks, place, rank, &config); });
}

void Communicator::call(std::string_view name, const std::function<ncclResult_t(ncclComm_t)>& function) {
  // NCCL launches from a thread of its own. That takes microseconds, unless it has to connect.
  constexpr std::chrono::milliseconds kShortWait{1};
  const std::lock_guard lock(mutex_);
  poll(name);
  if (!ending_) note(function(handle_), name);
  const auto start = std::chrono::steady_clock::now();
  while (poll(name)) {
    if (std::chrono::steady_clock::now() - start < kShortWait) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(kShortWait);
    }
  }
  if (ending_) throw std::runtime_error(failure());
}

void Communicator::close() {
  const std::lock_guard lock(mutex_);
  fail("the link between the ranks is closed");
}

std::string Communicator::failure() const {
  const std::lock_guard lock(failure_mutex_);
  return failure_;
}

void Communicator::note(ncclResult_t status, std::string_view what) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  std::string cause = nccl_failure(status, what);
  if (give_up_) give_up_(cause);
  fail(std::move(cause));
}

void Communicator::fail(std::string cause) {
  if (std::exchange(ending_, true)) return;
  const std::lock_guard lock(failure_mutex_);
  failure_ = std::move(cause);
  ended_.notify_one();
}

bool Communicator::poll(std::string_view what) {
  if (given_up_ && given_up_()) fail("the wait for the other ranks was given up");
  if (ending_ || handle_ == nullptr) return false;
  ncclResult_t state = ncclSuccess;
  note(nccl().async_error(handle_, &state), what);
  note(state, what);
  return !ending_ && state == ncclInProgress;
}

void Communicator::watch() {
  constexpr std::chrono::milliseconds kPeriod{10};
  std::unique_lock lock(mutex_);
  while (!ended_.wait_for(lock, kPeriod, [this] { return ending_; })) poll("an exchange");
  ncclComm_t handle = std::exchange(handle_, nullptr);
  lock.unlock();
  // It stops the kernels at once, but returns only when the graphs are gone, so no other thread can afford to call it.
  // A healthy communicator ends this way too, since an orderly end needs the other ranks.
  if (handle != nullptr) nccl().abort(handle);
}

}  // namespace replisome::kernels::cuda
