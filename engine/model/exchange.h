#pragma once

#include <algorithm>

#include "engine/model/model.h"
#include "engine/model/split.h"

namespace replisome::engine {

/// CollectiveOptions::part_bytes
size_t exchange_bytes(const Blueprint& blueprint, const Split& split, const StepLimits& limits,
                      kernels::ElementType activations);

/// Makes whole rows of the ranks' shares. An unsplit model's share is whole already, and needs no collective.
class Exchange {
 public:
  Exchange(kernels::Backend& backend, Split split, kernels::Collective* collective, size_t part_bytes)
      : backend_(backend), split_(std::move(split)), collective_(collective), part_bytes_(part_bytes) {}

  const Split& split() const { return split_; }
  bool is_split() const { return collective_ != nullptr; }

  /// Of a matrix that is split by its inputs: the ranks' products, which are yet to be added up. Only if split.
  kernels::Parts products(kernels::LinearOp op, int width);
  /// Their sum, in `op.output`.
  void whole_product(kernels::LinearOp op, int width);

  /// Fills `output` with rows that are the ranks' columns of one `kind`, side by side. write(first_row, rows, to) must
  /// issue this rank's, and is called for as many rows at a time as an exchange holds.
  template <class Write>
  void join(Range Share::*kind, size_t element_bytes, int rows, void* output, const Write& write) {
    if (!is_split()) return write(0, rows, output);
    const int most = static_cast<int>(part_bytes_ / (split_.widest(kind) * element_bytes));
    for (int first = 0; first < rows; first += most) {
      const int count = std::min(most, rows - first);
      write(first, count, collective_->part());
      join_written(kind, element_bytes, {first, count}, output);
    }
  }

 private:
  void join_written(Range Share::*kind, size_t element_bytes, Range rows, void* output);

  kernels::Backend& backend_;
  Split split_;
  kernels::Collective* collective_;
  size_t part_bytes_;
};

}  // namespace replisome::engine
