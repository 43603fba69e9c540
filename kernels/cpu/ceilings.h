#pragma once

#include <cstddef>

#include "kernels/cpu/host_memory.h"
#include "kernels/cpu/isa.h"
#include "kernels/cpu/thread_pool.h"

namespace replisome::kernels::cpu {

/// Measures what the hardware can do at this moment, with its best instruction set.
class Ceilings {
 public:
  /// `memory_bytes` should be far more than the caches hold.
  Ceilings(int threads, size_t memory_bytes);

  size_t memory_bytes() const { return bytes_; }

  /// Reading, in whichever of several patterns does best.
  double memory_bytes_per_second();
  /// The product's instruction alone, on registers: no matrix product is faster.
  double matrix_flops_per_second();

 private:
  ThreadPool pool_;
  const Isa& isa_;
  size_t bytes_;
  Memory memory_;
};

}  // namespace replisome::kernels::cpu
