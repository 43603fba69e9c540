#pragma once

#include <cuda_runtime.h>

#include <string_view>
#include <vector>

#include "kernels/cuda/cuda_backend.h"

namespace replisome::kernels::cuda {

/// Throws if a call of the runtime failed. `what` names the call or the kernel.
void check(cudaError_t status, std::string_view what);

/// Aligned to 256 bytes. Throws if it does not fit, with the bytes needed and the bytes free.
Memory allocate_device(size_t bytes);

/// Whether only the device knows its spans, so that its step may be a graph.
constexpr bool is_replayable(const Batch& batch) { return batch.decoding() || batch.checking(); }

/// Throws if the kernels cannot take it.
void require_a_usable(const Batch& batch);

/// What every operation's launcher needs.
struct Context {
  Gpu gpu;
  CudaOptions options;
  cudaStream_t stream = nullptr;
  /// Counts the times that memory which a graph may name has moved.
  int scratch_moves = 0;
  /// Ranks must record their graphs together, and their scratch grows at different times. So there it stays.
  bool keeps_old_scratch = false;
};

/// Device memory that an operation uses within one call. An operation asks for what the largest batch of the options
/// will need, so it is allocated by the warm-up and no later step allocates.
class Scratch {
 public:
  explicit Scratch(Context& context) : context_(context) {}

  /// Zeroed when it is new. Growing waits for the stream and loses the contents.
  template <class T>
  T* at_least(size_t count) {
    if (count * sizeof(T) > bytes_) grow(count * sizeof(T));
    return reinterpret_cast<T*>(memory_.get());
  }

 private:
  void grow(size_t bytes);

  Context& context_;
  Memory memory_;
  size_t bytes_ = 0;
  std::vector<Memory> outgrown_;
};

}  // namespace replisome::kernels::cuda
