#pragma once

#include <functional>
#include <map>

#include "kernels/cuda/handles.h"

namespace replisome::kernels::cuda {

/// Decoding and checking steps as CUDA graphs, one for each shape.
class Graphs {
 public:
  explicit Graphs(const Context& context) : context_(context) {}

  /// The first step of a shape runs as it is, which lets its operations allocate and choose; it is then recorded.
  void run(const StepShape& shape, const std::function<void()>& operations);
  void forget(const void* issuer);
  void forget_all() { graphs_.clear(); }

  /// Four sizes for each doubling, so that padding is at most a quarter of the work. The sizes at which a product
  /// changes its kernel, the powers of two, are among them.
  static int bucket_of(int sequences);

 private:
  using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
  Graph record(const std::function<void()>& operations) const;

  const Context& context_;
  std::map<StepShape, Graph> graphs_;
  int scratch_moves_ = 0;
};

}  // namespace replisome::kernels::cuda
