#include "engine/model/residual.h"

#include <utility>

namespace replisome::engine {

Residual::Residual(kernels::Backend& backend, Exchange& exchange, int most_rows, int width)
    : backend_(backend), exchange_(exchange), width_(width) {
  const size_t bytes = size_of(backend.activation_type()) * most_rows * width;
  first_ = backend.allocate(bytes);
  if (exchange.is_split()) second_ = backend.allocate(bytes);
}

void* Residual::begin(int rows, bool watched) {
  rows_ = rows;
  watched_ = watched;
  values_ = first_.get();
  spare_ = second_.get();
  waiting_ = {};
  return values_;
}

void Residual::add(kernels::LinearOp op) {
  if (exchange_.is_split()) {
    waiting_ = exchange_.products(op, width_);
    if (watched_) settled();
    return;
  }
  op.output = values_;
  op.destination = kernels::Destination::kResidual;
  backend_.linear(op);
}

void Residual::feed(kernels::LinearOp op, int first_row) {
  if (op.rows < rows_) settled();
  op.input = values_ + size_of(backend_.activation_type()) * first_row * width_;
  if (waiting_.count > 0) {
    op.addends = std::exchange(waiting_, {});
    op.sum = spare_;
    std::swap(values_, spare_);
  }
  backend_.linear(op);
}

void* Residual::settled() {
  if (waiting_.count > 0) {
    backend_.add({values_, std::exchange(waiting_, {}), spare_, rows_, width_});
    std::swap(values_, spare_);
  }
  return values_;
}

}  // namespace replisome::engine
