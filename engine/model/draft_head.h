#pragma once

#include "engine/state/cache.h"
#include "kernels/batch.h"

namespace replisome::engine {

/// One decoder layer that drafts from the target's residual stream, inside the target's step. Its keys and values at
/// position p, in the cache's StateLayout::drafter, come from the target's row p and the token at p + 1.
///
/// Each call only issues operations, the same ones for batches of one shape. Pointers are to device memory.
class DraftHead {
 public:
  virtual ~DraftHead() = default;

  /// Whether it needs the residual stream that enters this block. The number of blocks stands for what leaves the last.
  virtual bool reads(int block) const = 0;
  /// That stream, for all the step's rows. Blocks come in order, and `residual` is soon overwritten.
  virtual void take(int block, const void* residual, int rows) = 0;
  /// Stores keys and values for the step's batch, of any kind. `next_tokens` has one for each row.
  virtual void follow(const kernels::Batch& batch, const int32_t* next_tokens, const Cache& cache) = 0;
  /// One pass over a decoding batch, which goes on from these `rows` of the step, or if they are null from the pass
  /// before. Returns logits in the target's layout: its ids, and its padding after each row.
  virtual const float* predict(const kernels::Batch& batch, const int32_t* tokens, const int32_t* rows,
                               const Cache& cache) = 0;
};

}  // namespace replisome::engine
