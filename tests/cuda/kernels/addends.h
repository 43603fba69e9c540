#pragma once

#include <gtest/gtest.h>

#include "kernels/check/linear_case.h"
#include "kernels/check/random.h"

namespace replisome::kernels::cuda {

/// A product with a norm, whose input and addends have sums that must be rounded.
struct ProductWithAddends {
  ProductWithAddends(Backend& backend, check::LinearCase shape, int count)
      : arena(backend), placed(backend, with_a_norm(shape)), size(static_cast<size_t>(shape.rows) * shape.inputs) {
    check::Random random(shape.seed + count);
    input = random.normal(size);
    while (std::ssize(parts) < count) parts.push_back(random.normal(size));
    op = placed.op();
    op.input = arena.place_activations(input);
    op.addends = arena.place_parts(parts);
    op.sum = arena.activation_room(size);
    op.norm->eps = 1e-6F;
    width = shape.inputs;
  }

  /// The same as two operations.
  AddOp add_op() const { return {op.input, op.addends, op.sum, op.rows, width}; }
  LinearOp plain_op() const {
    LinearOp plain = op;
    plain.input = op.sum;
    plain.addends = {};
    plain.sum = nullptr;
    return plain;
  }

  std::vector<float> sum() { return arena.read_activations(op.sum, size); }

  std::vector<float> sum_on_the_host() const {
    std::vector<float> sums = parts[0];
    for (size_t i = 0; i < size; ++i) {
      for (size_t part = 1; part < parts.size(); ++part) sums[i] += parts[part][i];
      sums[i] = round_to_bf16(input[i] + sums[i]);
    }
    return sums;
  }

  static check::LinearCase with_a_norm(check::LinearCase shape) {
    shape.norm = true;
    return shape;
  }

  check::Arena arena;
  check::PlacedLinear placed;
  size_t size;
  int width = 0;
  std::vector<float> input;
  std::vector<std::vector<float>> parts;
  LinearOp op;
};

/// With an add, and then a product of its output, as the reference.
inline void expect_the_bits_of_two_operations(Backend& backend, const check::LinearCase& shape, int count) {
  SCOPED_TRACE(shape.name() + ", parts: " + std::to_string(count));
  ProductWithAddends apart(backend, shape, count);
  backend.add(apart.add_op());
  backend.linear(apart.plain_op());
  ProductWithAddends fused(backend, shape, count);
  backend.linear(fused.op);
  EXPECT_TRUE(apart.sum() == apart.sum_on_the_host());
  EXPECT_TRUE(fused.sum() == fused.sum_on_the_host());
  EXPECT_TRUE(fused.placed.output() == apart.placed.output());
}

}  // namespace replisome::kernels::cuda
