#pragma once

#include "kernels/cuda/context.h"
#include "kernels/cuda/copies.h"
#include "kernels/cuda/linear/kernels.h"
#include "kernels/cuda/linear/library.h"

namespace replisome::kernels::cuda {

/// Matrix products and norms. cuBLASLt makes the native FP8 sum. Unless the back end is deterministic, it also makes
/// the products of more than a few rows, if the weights are bf16 or the rows may be narrowed. The kernels of kernels.h
/// make the rest, and with CudaOptions::sm90 also gated products of many rows in bf16.
class Linear {
 public:
  Linear(Context& context, Copies& copies) : context_(context), copies_(copies) {}

  bool narrows_inputs(WeightFormat format) const;
  std::unique_ptr<Matrix> pack(const MatrixRows& matrix);
  std::unique_ptr<Matrix> pack(const NarrowMatrix& matrix);
  /// The first call for a shape and an epilogue reserves memory and chooses algorithms, for any number of rows.
  void run(const LinearOp& op);
  void run(const NormOp& op);

 private:
  struct Packed;

  /// With room for its weights.
  std::unique_ptr<Packed> make_matrix(products::Lines lines, bool gated, Summation summation);
  /// If the library makes any of the matrix's products.
  std::optional<products::Method> method_for(const products::Lines& lines, Summation summation) const;
  void upload_scales(const Packed& packed, const NarrowMatrix& matrix);

  /// The rows as a product takes them: the op's own, or normalised or rounded ones in scratch memory.
  const void* prepare_rows(const LinearOp& op, const products::Problem& problem);
  /// Provided that the op has rows enough.
  bool prefers_pairs(const LinearOp& op, const Packed& matrix) const;
  Bf16* room_for_widened(const Packed& matrix);
  void run_pairs(const LinearOp& op, const Packed& matrix);
  void run_kernel(const LinearOp& op, const Packed& matrix);
  void run_library(const LinearOp& op, const Packed& matrix, const products::Problem& problem,
                   const products::Library::Plan& plan);

  Context& context_;
  Copies& copies_;
  Scratch inputs_{context_};
  Scratch sums_{context_};
  products::Library library_{context_, copies_, inputs_, sums_};
};

}  // namespace replisome::kernels::cuda
