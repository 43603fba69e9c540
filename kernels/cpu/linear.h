#pragma once

#include "kernels/backend.h"
#include "kernels/cpu/workers.h"

namespace replisome::kernels::cpu {

/// Panels of Isa::panel_width outputs, each [inputs / 2][panel width] bf16 pairs, padded with zeros.
class PackedMatrix final : public Matrix {
 public:
  PackedMatrix(Workers& workers, const MatrixRows& matrix);

  size_t bytes() const override { return panel_words_ * panels * sizeof(uint32_t); }
  uint32_t* panel(int index) const { return reinterpret_cast<uint32_t*>(memory_.get()) + panel_words_ * index; }

  const int inputs;
  const int halves;   // 2 if gated: the panels then alternate between a and b
  const int outputs;  // of a half
  const int panels;

 private:
  size_t panel_words_;
  Memory memory_;
};

/// Room for the prepared rows of one product.
size_t prepared_bytes(int rows, int inputs);

void run_linear(Workers& workers, const LinearOp& op, std::byte* prepared);
void run_norm(Workers& workers, const NormOp& op);

}  // namespace replisome::kernels::cpu
