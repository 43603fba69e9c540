#include "engine/model/exchange.h"

namespace replisome::engine {

/// The residual stream of a full step, or a decoding step's logits; and one row of any layer.
size_t exchange_bytes(const Blueprint& blueprint, const Split& split, const StepLimits& limits,
                      kernels::ElementType activations) {
  return std::max({size_of(activations) * limits.rows * blueprint.width,
                   sizeof(float) * limits.sequences * split.widest(&Share::vocabulary),
                   size_of(activations) * split.widest(&Share::mlp)});
}

kernels::Parts Exchange::products(kernels::LinearOp op, int width) {
  if (op.rows == 0) return {};
  if (split_.rank > 0) op.bias = nullptr;
  op.output = collective_->part();
  op.destination = kernels::Destination::kActivations;
  backend_.linear(op);
  return collective_->all_reduce(static_cast<size_t>(op.rows) * width);
}

void Exchange::whole_product(kernels::LinearOp op, int width) {
  op.destination = kernels::Destination::kActivations;
  if (!is_split()) return backend_.linear(op);
  const kernels::Parts parts = products(op, width);
  if (parts.count > 1) {
    const kernels::Parts others{parts.first + parts.stride_bytes, parts.stride_bytes, parts.count - 1};
    backend_.add({parts.first, others, op.output, op.rows, width});
  } else if (parts.count == 1) {
    backend_.queue_copy(op.output, parts.first, size_of(backend_.activation_type()) * op.rows * width);
  }
}

void Exchange::join_written(Range Share::*kind, size_t element_bytes, Range rows, void* output) {
  kernels::JoinOp op{.parts = collective_->all_gather(element_bytes * rows.count * split_.widest(kind)),
                     .rows = rows.count};
  size_t whole_row_bytes = 0;
  for (int rank = 0; rank < split_.ranks(); ++rank) {
    op.row_bytes[rank] = static_cast<int32_t>(element_bytes * (split_.shares[rank].*kind).count);
    whole_row_bytes += op.row_bytes[rank];
  }
  op.output = static_cast<std::byte*>(output) + rows.first * whole_row_bytes;
  backend_.join(op);
}

}  // namespace replisome::engine
