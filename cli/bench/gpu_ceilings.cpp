#include "cli/bench/gpu_ceilings.h"

#include <algorithm>
#include <chrono>

#include "kernels/check/random.h"

namespace replisome::cli {

// Both sizes grow with the multiprocessors, as a GPU's rate and its caches do.
GpuCeilings::GpuCeilings(const kernels::cuda::Gpu& gpu)
    : side_(std::min(128 * gpu.multiprocessors, 8192)),
      bytes_((size_t{4} << 20) * gpu.multiprocessors),
      meter_(kernels::cuda::make_memory_meter()),
      backend_(kernels::cuda::make_cuda_backend({.max_rows = side_ / 2, .max_sequences = 1})),
      memory_(backend_->allocate(bytes_)) {
  // Zeros would draw less power, and so run at a clock that no model sees.
  constexpr size_t kPieceBytes = size_t{4} << 20;
  const auto values = kernels::check::narrowed(kernels::check::Random(1).normal(kPieceBytes / sizeof(kernels::Bf16)));
  for (size_t at = 0; at < bytes_; at += kPieceBytes) {
    backend_->upload(memory_.get() + at, std::as_bytes(std::span(values)));
  }
  kernels::MatrixRows weights{.inputs = side_};
  for (int row = 0; row < side_; ++row) weights.rows.push_back(&values[row * 128]);
  matrix_ = backend_->pack(weights);
  matrix_flops_per_second();  // the first product takes the back end's working memory
}

double GpuCeilings::memory_bytes_per_second() { return meter_->read_bytes_per_second(memory_.get(), bytes_); }

double GpuCeilings::matrix_flops_per_second() {
  constexpr int kProducts = 8;
  const kernels::LinearOp op{
      .input = memory_.get(), .matrix = matrix_.get(), .output = memory_.get() + bytes_ / 2, .rows = side_ / 2};
  const auto multiply = [&](int times) {
    for (int i = 0; i < times; ++i) backend_->linear(op);
    backend_->queue_download(op.output, sizeof(kernels::Bf16))();
    return std::chrono::steady_clock::now();
  };
  const auto start = multiply(1);
  const std::chrono::duration<double> taken = multiply(kProducts) - start;
  return 2.0 * kProducts * op.rows * side_ * side_ / taken.count();
}

size_t GpuCeilings::finish() {
  memory_.reset();
  matrix_.reset();
  backend_.reset();
  return meter_->bytes_in_use();
}

}  // namespace replisome::cli
