#pragma once

#include "engine/model/exchange.h"

namespace replisome::engine {

/// The residual stream of a step's rows, whole on every rank. In a split model, what the ranks add to it waits for the
/// product that reads it next, which takes it in with its norm. Adding it sooner changes no bit.
class Residual {
 public:
  Residual(kernels::Backend& backend, Exchange& exchange, int most_rows, int width);

  /// Where a pass writes the stream's first values. If it is `watched`, nothing waits.
  void* begin(int rows, bool watched);
  int rows() const { return rows_; }

  /// Adds a product whose matrix is split by its inputs. Nothing may be waiting, here or in another stream.
  void add(kernels::LinearOp op);
  /// Issues a product with a norm, of some of the rows: `op.rows` from `first_row`.
  void feed(kernels::LinearOp op, int first_row = 0);
  /// The values, with all that was waiting.
  void* settled();
  /// The same of a stream that is watched; of another, a pointer that nobody may read.
  const void* watched() const { return values_; }

 private:
  kernels::Backend& backend_;
  Exchange& exchange_;
  int width_;
  kernels::Memory first_;
  kernels::Memory second_;  // a sum is never made in place

  int rows_ = 0;
  bool watched_ = false;
  std::byte* values_ = nullptr;
  std::byte* spare_ = nullptr;
  kernels::Parts waiting_;
};

}  // namespace replisome::engine
