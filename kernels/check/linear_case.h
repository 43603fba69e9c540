#pragma once

#include "kernels/check/arena.h"
#include "kernels/check/check.h"

namespace replisome::kernels::check {

/// One product of seeded operands.
struct LinearCase {
  int rows = 1;
  int inputs = 64;
  int outputs = 16;
  bool norm = false;
  std::optional<Gate> gate;
  bool bias = false;
  Destination destination = Destination::kActivations;
  Summation summation = Summation::kOrdinary;
  uint64_t seed = 1;
  /// Hopper's sum is in FP8 whatever this says. Summation::kNarrowInputs is the ordinary sum where a back end lacks it,
  /// on inputs that narrowing does not change, unless there is a norm.
  WeightFormat format = WeightFormat::kBf16;
  /// Parts that are added to the input before the norm. No sum of them is rounded, as none is on the CPU.
  int addends = 0;

  std::string name() const;
  /// Against the CPU.
  double tolerance() const;
  Check check() const;
};

/// A case's operands on a back end. With a norm its rows are near 1e12, each at a scale of its own.
class PlacedLinear {
 public:
  /// `edit` may change the input before it is placed.
  PlacedLinear(Backend& backend, const LinearCase& shape, const std::function<void(std::vector<float>&)>& edit = {});

  const LinearOp& op() const { return op_; }
  /// The op for some of its rows.
  LinearOp op_for(int first_row, int rows) const;
  /// All rows, rounded as a GPU stores them.
  std::vector<float> output();
  /// Of the input and its addends.
  std::vector<float> sum();

 private:
  ElementType output_type() const;

  Backend& backend_;
  LinearCase shape_;
  Arena arena_;
  std::unique_ptr<Matrix> matrix_;
  LinearOp op_;
};

/// `weights` is [outputs][inputs], of values that bf16 holds, or for Hopper's sum E4M3.
std::unique_ptr<Matrix> pack_weights(Backend& backend, const std::vector<float>& weights, int inputs,
                                     bool gated = false, Summation summation = Summation::kOrdinary);

/// Of the products with weights in one narrow format.
std::vector<Check> narrow_linear_checks(const Backend& backend, WeightFormat format);

Check norm_check(int rows, int width);

/// Of the device's own FP8 unit, if Backend::has_hopper_fp8(). It is not among linear_checks(), since a GPU that fails
/// it can still serve every model; a model that uses the unit has it checked on its own weights.
Check native_fp8_check(const Backend& backend);

}  // namespace replisome::kernels::check
