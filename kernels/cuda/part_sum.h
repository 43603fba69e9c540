#pragma once

#include "kernels/collective.h"
#include "kernels/cuda/lanes.h"

// An AddOp's arithmetic, so that every kernel which adds parts gives the same bits.
namespace replisome::kernels::cuda {

__device__ __forceinline__ const Bf16* values_of(const Parts& parts, int part) {
  return reinterpret_cast<const Bf16*>(parts.first + part * parts.stride_bytes);
}

/// One run of the parts so far.
class PartSum {
 public:
  __device__ __forceinline__ void start(const uint4& run) { unpack_run(sums_, run); }

  __device__ __forceinline__ void add(const uint4& run) {
    float values[kRun];
    unpack_run(values, run);
#pragma unroll
    for (int i = 0; i < kRun; ++i) sums_[i] += values[i];
  }

  __device__ __forceinline__ uint4 finish(const uint4& input) {
    add(input);
    return pack_run(sums_);
  }

 private:
  float sums_[kRun] = {};
};

/// A thread adds one run. `block` counts the blocks that do this.
__device__ __forceinline__ void add_own_run(const AddOp& op, size_t block) {
  const size_t at = (block * blockDim.x + threadIdx.x) * kRun;
  if (at >= static_cast<size_t>(op.rows) * op.width) return;
  const uint4 input = load_run(static_cast<const Bf16*>(op.input) + at);
  PartSum sum;
  sum.start(load_run(values_of(op.parts, 0) + at));
#pragma unroll 4
  for (int part = 1; part < op.parts.count; ++part) sum.add(load_run(values_of(op.parts, part) + at));
  store_run(static_cast<Bf16*>(op.output) + at, sum.finish(input));
}

constexpr unsigned blocks_to_add(const AddOp& op, int threads) {
  return static_cast<unsigned>((static_cast<size_t>(op.rows) * op.width / kRun + threads - 1) / threads);
}

}  // namespace replisome::kernels::cuda
