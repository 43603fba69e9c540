#pragma once

#include <cuda_runtime.h>

#include <atomic>
#include <map>
#include <mutex>
#include <random>

#include "tests/cuda/executor/controls.h"
#include "tests/cuda/executor/executor.h"

// The pretended GPU, as the parts of the runtime's stand-in share it.
namespace replisome::executor {

struct Device {
  /// Held through every call of the runtime, and so while any work runs.
  std::recursive_timed_mutex mutex;
  std::atomic<bool> waits_for_ranks = false;  // the work that holds the mutex does
  Settings settings = settings_from_environment();
  std::mt19937_64 random{settings.seed};
  cudaError_t failure = cudaSuccess;
  int64_t launches_until_fault = settings.fault_at_launch;
  int streams_made = 0;
  Counters counters;
  std::set<std::pair<const char*, int>> barriers;
  std::map<const void*, size_t> raised_shared_bytes;  // by kernel
};

Device& device();

/// Thrown within a call of the runtime, which then returns `status`. Without a `violation` it is not the caller's
/// fault.
struct Refusal {
  cudaError_t status;
  std::string violation;
};

inline void require(bool condition, cudaError_t status, const char* violation) {
  if (!condition) throw Refusal{status, violation};
}

/// What a call needs before it can do anything.
enum class Needs { kNothing, kDriver, kWorkingDevice };

/// Runs the body of a call of the runtime.
cudaError_t runtime_call(const char* name, const std::function<void()>& body, Needs needs = Needs::kWorkingDevice);

/// From now on the device runs nothing, and calls return `status`.
void fail_device(cudaError_t status, const std::string& cause);
void look_for_fault_file();

/// The most shared memory that a block may ask for.
size_t most_shared_bytes();

}  // namespace replisome::executor
