#pragma once

#include "engine/model/draft_head.h"
#include "engine/model/layer_tap.h"
#include "engine/state/cache.h"
#include "kernels/batch.h"

namespace replisome::engine {

/// One step, in device memory.
struct ForwardPass {
  kernels::Batch batch;
  const int32_t* tokens = nullptr;      // [batch.rows]
  int blocks = 0;                       // if fewer than the model has, the pass ends after them
  const int32_t* logit_rows = nullptr;  // [logit_count]. Past the last mixer only these rows are computed
  int logit_count = 0;
  bool logit_rows_in_order = false;  // they are known to be all the rows, from the first
  float* logits = nullptr;           // [logit_count][vocabulary() + logit_padding()]
  LayerTaps* taps = nullptr;
  DraftHead* head = nullptr;    // is shown the residual stream
  bool head_elsewhere = false;  // rank 0 has one that reads what leaves the last block
};

/// The most that one step may hold.
struct StepLimits {
  int sequences = 0;
  int rows = 0;
  int logit_rows = 0;
  int pages = 0;
  int checked_rows = 0;  // of a step that checks drafts
};

class Model {
 public:
  virtual ~Model() = default;

  virtual int vocabulary() const = 0;
  /// Values that follow each row of logits, and mean nothing.
  virtual int logit_padding() const { return 0; }
  /// Whether it is one rank's share, so that the other ranks must take the same steps.
  virtual bool is_split() const { return false; }
  /// Issues the step's operations, which advance the sequences' state in `cache`; but the Hyena state of a checking
  /// batch waits for commit().
  virtual void forward(const ForwardPass& pass, const Cache& cache) = 0;
  /// Advances that state over the rows of the last pass that were `kept`.
  virtual void commit(const kernels::Batch& kept, const Cache& cache) = 0;
};

}  // namespace replisome::engine
