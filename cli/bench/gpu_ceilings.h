#pragma once

#include <memory>

#include "kernels/cuda/ceilings.h"
#include "kernels/cuda/cuda_backend.h"

namespace replisome::cli {

/// Measures what a GPU can do at this moment. Make it before the engine, whose cache takes the free memory.
class GpuCeilings {
 public:
  explicit GpuCeilings(const kernels::cuda::Gpu& gpu);

  double memory_bytes_per_second();
  /// Of a large bf16 product, by the back end's fastest means.
  double matrix_flops_per_second();
  /// Frees what the measurements need, which ends them, and gives the GPU's memory that is still in use.
  size_t finish();

 private:
  int side_;  // of the square matrix; the product has half as many rows
  size_t bytes_;
  std::unique_ptr<kernels::cuda::MemoryMeter> meter_;
  std::unique_ptr<kernels::Backend> backend_;
  std::unique_ptr<kernels::Matrix> matrix_;
  kernels::Memory memory_;  // the product's input, then its output; all of it is read for the bandwidth
};

}  // namespace replisome::cli
