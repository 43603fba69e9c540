#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "kernels/collective.h"
#include "kernels/cuda/nccl/library.h"

namespace replisome::kernels::cuda {

/// A non-blocking NCCL communicator, and a thread that aborts it when it fails or the ranks give up. NCCL has no
/// timeouts, and only an abort ends a kernel that waits for a lost rank.
class Communicator {
 public:
  explicit Communicator(const CollectiveOptions& options);
  /// Waits for the abort, and that waits until every graph that recorded a call has been destroyed.
  ~Communicator();

  /// Waits for the other ranks.
  void join(const ncclUniqueId& place, int rank, int ranks);

  /// Returns when the call's work is in its stream. Nothing else may be queued there before that.
  void call(std::string_view name, const std::function<ncclResult_t(ncclComm_t)>& function);

  /// Begins the abort. Calls that are still in a stream end with wrong values.
  void close();

  /// It is set before the abort begins, so whoever has seen wrong values finds it.
  std::string failure() const;

 private:
  // These three need `mutex_`.
  void note(ncclResult_t status, std::string_view what);
  void fail(std::string cause);
  /// Whether the last call is still in progress.
  bool poll(std::string_view what);

  void watch();

  const std::function<bool()> given_up_;
  const std::function<void(const std::string&)> give_up_;

  /// Held through every use of the handle. Even a poll changes the communicator, and an abort frees it.
  std::mutex mutex_;
  std::condition_variable ended_;
  ncclComm_t handle_ = nullptr;
  bool ending_ = false;

  mutable std::mutex failure_mutex_;
  std::string failure_;

  std::thread watcher_;
};

}  // namespace replisome::kernels::cuda
