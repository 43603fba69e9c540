#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/operations.h"

namespace replisome::kernels {

/// Device memory, with undefined contents at first.
using Memory = std::shared_ptr<std::byte>;

/// A matrix on the host, as one pointer for each output's `inputs` weights.
struct MatrixRows {
  std::vector<const Bf16*> rows;  // a multiple of 16; of 32 if gated
  int inputs = 0;                 // a multiple of 16; of 32 for Hopper's FP8 sum
  bool gated = false;             // the first half of the rows makes a, the second b
};

/// All that the host knows of a step. Steps of one shape issue the same operations with the same arguments.
struct StepShape {
  int sequences = 0;
  int rows = 0;
  int logit_rows = 0;
  bool operator==(const StepShape&) const = default;
};

/// A device and its kernels. Operations take effect in the order of the calls, which come from one thread at a time;
/// upload() and host_view() may be called beside them for memory that they do not touch. A failure throws.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Such as "cpu avx2". Back ends with one name and precision give the same bits.
  virtual std::string name() const = 0;
  /// Of matrix operands and of state. Sums are in fp32.
  virtual ElementType precision() const = 0;
  virtual ElementType activation_type() const = 0;
  virtual size_t memory_bytes() const = 0;

  virtual Memory allocate(size_t bytes) = 0;
  virtual void upload(void* device, std::span<const std::byte> host) = 0;
  /// The bytes as the operations so far leave them: the memory itself if the host can read it, else a copy.
  virtual std::shared_ptr<const std::byte> host_view(const void* device, size_t bytes) = 0;
  virtual std::unique_ptr<Matrix> pack(const MatrixRows& matrix) = 0;

  /// Runs one step's operations, or replays what they did for an earlier step of this shape.
  virtual void run_step(const StepShape& shape, const std::function<void()>& operations) = 0;

  virtual void gather(const GatherOp& op) = 0;
  virtual void norm(const NormOp& op) = 0;
  virtual void linear(const LinearOp& op) = 0;
  virtual void hyena(const HyenaOp& op) = 0;
  virtual void attention(const AttentionOp& op) = 0;
  virtual void sample(const SampleOp& op) = 0;
};

}  // namespace replisome::kernels
