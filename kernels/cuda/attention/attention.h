#pragma once

#include "kernels/cuda/context.h"

namespace replisome::kernels::cuda {

/// A span of several rows is rotated and stored by one kernel and attended by a second. A third does both for spans of
/// one row, so a decoding step is one launch. If all spans are as short as drafts, that third kernel attends them.
class Attention {
 public:
  explicit Attention(Context& context) : context_(context), partials_(context), arrivals_(context) {}

  void run(const AttentionOp& op);

 private:
  Context& context_;
  Scratch partials_;
  Scratch arrivals_;
};

}  // namespace replisome::kernels::cuda
