#pragma once

#include <vector>

#include "engine/model/precision_plan.h"
#include "engine/model/split.h"

namespace replisome::engine {

/// A matrix on the host, with its rows in the kernels' order and padded with zeros. `T` is Bf16 or float.
template <class T>
struct FusedWeights {
  std::vector<std::vector<T>> tensors;  // as the checkpoint has them
  std::vector<T> padded;                // the rows that those lack
  std::vector<const T*> rows;           // into both
  int inputs = 0;
  bool gated = false;

  FusedWeights() = default;
  FusedWeights(FusedWeights&&) noexcept = default;
  FusedWeights& operator=(FusedWeights&&) noexcept = default;
};

template <class T>
FusedWeights<T> read_fused(const Checkpoint& checkpoint, int block, MatrixRole role);

/// An output head, from its tensor.
template <class T>
FusedWeights<T> head_weights(std::vector<T> tensor, int width);

template <class T>
FusedWeights<T> cut(FusedWeights<T> whole, const Cut& where) {
  std::vector<const T*> rows;
  for (const Range run : where.rows) {
    for (int row = run.first; row < run.first + run.count; ++row) rows.push_back(whole.rows[row] + where.inputs.first);
  }
  whole.rows = std::move(rows);
  whole.inputs = where.inputs.count;
  return whole;
}

/// With the whole matrix's codes and scales.
kernels::NarrowMatrix cut(const kernels::NarrowMatrix& whole, const Cut& where);

inline kernels::MatrixRows rows_of(const FusedWeights<kernels::Bf16>& weights) {
  return {weights.rows, weights.inputs, weights.gated};
}

/// Throws InputError if the checkpoint has none.
Fp8Scales hopper_scales(const Checkpoint& checkpoint, int block);

/// `weights` in the narrow format that the plan gives them. Throws InputError.
kernels::NarrowMatrix narrow_weights(const FusedWeights<kernels::Bf16>& weights, const Checkpoint& checkpoint,
                                     const PrecisionPlan& plan, int block, MatrixRole role, int threads);

}  // namespace replisome::engine
