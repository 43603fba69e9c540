#include "kernels/cuda/context.h"

#include <fmt/core.h>

namespace replisome::kernels::cuda {

void check(cudaError_t status, std::string_view what) {
  if (status != cudaSuccess) {
    throw std::runtime_error(fmt::format("CUDA failed in {}: {}", what, cudaGetErrorString(status)));
  }
}

Memory allocate_device(size_t bytes) {
  void* block = nullptr;
  if (bytes == 0) return {};
  const cudaError_t status = cudaMalloc(&block, bytes);
  if (status == cudaErrorMemoryAllocation) {
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    throw GpuBusy(fmt::format("the GPU is out of memory: {} MiB more are needed, and {} MiB are free",
                              (bytes >> 20) + 1, free >> 20));
  }
  check(status, "cudaMalloc");
  return {static_cast<std::byte*>(block), cudaFree};
}

void require_a_usable(const Batch& batch) {
  if (batch.window > kWidestWindow) {
    throw std::invalid_argument(
        fmt::format("a window of {} rows is over the limit of {}", batch.window, kWidestWindow));
  }
  if (!is_replayable(batch) && batch.spans_on_host == nullptr) {
    throw std::invalid_argument("a ragged batch needs its spans on the host too");
  }
}

void Scratch::grow(size_t bytes) {
  check(cudaStreamSynchronize(context_.stream), "the work before an allocation");
  if (context_.keeps_old_scratch) outgrown_.push_back(std::move(memory_));
  if (memory_) ++context_.scratch_moves;
  memory_.reset();
  bytes_ = 0;
  memory_ = allocate_device(bytes);
  bytes_ = bytes;
  check(cudaMemsetAsync(memory_.get(), 0, bytes, context_.stream), "cudaMemsetAsync");
}

}  // namespace replisome::kernels::cuda
