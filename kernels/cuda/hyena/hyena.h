#pragma once

#include "kernels/cuda/context.h"
#include "kernels/cuda/hyena/fft_filter.h"

namespace replisome::kernels::cuda {

/// Gives each span of a batch to the kernel for its length. Unless it goes by FFT, a row's bits depend on neither the
/// cuts nor the batch.
class Hyena {
 public:
  explicit Hyena(Context& context) : context_(context), fft_(context) {}
  void run(const HyenaOp& op);
  void commit(std::span<const HyenaOp> layers);

 private:
  const Context& context_;
  hyena::FftFilter fft_;
};

}  // namespace replisome::kernels::cuda
