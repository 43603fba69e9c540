#pragma once

#include "kernels/cuda/context.h"
#include "kernels/cuda/linear/lines.h"

// The launchers of our own kernels for products. All pointers are aligned to 16 bytes.
namespace replisome::kernels::cuda::products {

/// A gated matrix is stored as kGateRun rows of a, the same rows of b, and so on. One thread then holds both halves of
/// an output, in an mma tile as in a run of sums.
constexpr int kGateRun = 8;

/// What becomes of the sums; see LinearOp.
struct Epilogue {
  float scale = 1;
  bool gated = false;
  Gate gate = Gate::kProduct;
  const Bf16* bias = nullptr;
  bool round = false;  // to bf16, before the residual
  Destination destination = Destination::kActivations;
  void* output = nullptr;
  int rows = 0;
  int columns = 0;  // of sums, one for each row of the matrix

  constexpr int outputs() const { return gated ? columns / 2 : columns; }
  constexpr bool adds() const { return bias != nullptr || destination == Destination::kResidual; }
};

/// The input is bf16, but for Hopper's FP8 sum, where it is E4M3 codes.
struct Product {
  const void* input = nullptr;    // [rows][inputs]
  const void* weights = nullptr;  // as Lines, one for each column
  WeightFormat format = WeightFormat::kBf16;
  int inputs = 0;
  Epilogue epilogue;
  bool prefetches = false;  // while it waits for the kernel before it
};

/// If there are parts, there is a norm. It takes what an AddOp makes of them and the input, which also goes to `sum`.
struct Addends {
  Parts parts;
  void* sum = nullptr;
};

/// A row's bits depend on that row alone. One whose squares overflow becomes NaN.
void normalize(const Context& context, const NormOp& op, const Addends& addends = {});
/// The same, if there is a norm; then the bf16 values times `scale` become E4M3 codes.
void quantize(const Context& context, const NormOp& op, float scale, const Addends& addends = {});
/// The same norm; then each row is narrowed as quantize.h narrows a matrix, with that matrix's scale as its line's.
void narrow_rows(const Context& context, const NormOp& op, WeightFormat format, const Addends& addends = {});
/// How that leaves them.
constexpr Lines narrowed_rows(WeightFormat format, int rows, int width) {
  return {format, rows, width, format != WeightFormat::kMxfp8};
}
/// For sums of [rows][columns] that the library has made. Each row's are multiplied by its scale, if there are any.
void finish(const Context& context, const void* sums, ElementType type, const float* row_scales,
            const Epilogue& epilogue);

constexpr int kFewRows = 16;
/// At the speed of memory, for up to kFewRows. A norm with no scale is none. Several parts, or addends to over half
/// of kFewRows, take a launch of their own.
void multiply_few_rows(const Context& context, const Product& product, const Norm& norm, const Addends& addends);
/// Each sum is one chain along the inputs, the same for any number of rows.
void multiply_in_order(const Context& context, const Product& product);

/// Writes narrow weights to `room` in bf16, exactly, and gives the same product with those.
Product with_widened_weights(const Context& context, Product product, Bf16* room);

/// Whether multiply_in_pairs() has this epilogue, and CudaOptions::sm90 allows it.
bool pairs_can_make(const Context& context, const Epilogue& epilogue);
/// The share of the tensor cores' time that it would use.
double busy_share_of_pairs(const Context& context, const Epilogue& epilogue);
/// For weights in bf16. It has the bits of multiply_in_order().
void multiply_in_pairs(const Context& context, const Product& product);

/// Hopper's FP8 sum on any GPU, with the same bits from both kernels. No weight is NaN. The first takes three times
/// the instructions for each product, and the second works on at least 32 rows.
constexpr int kFewHopperRows = 12;
void multiply_few_as_hopper(const Context& context, const Product& product);
void multiply_many_as_hopper(const Context& context, const Product& product);

}  // namespace replisome::kernels::cuda::products
