#pragma once

#include <compare>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/draft_operations.h"
#include "kernels/narrow.h"
#include "kernels/operations.h"

namespace replisome::kernels {

/// Device memory, with undefined contents at first.
using Memory = std::shared_ptr<std::byte>;

/// A matrix on the host, as one pointer for each output's `inputs` weights.
struct MatrixRows {
  std::vector<const Bf16*> rows;  // a multiple of 16; of 32 if gated
  int inputs = 0;                 // a multiple of 16
  bool gated = false;             // the first half of the rows makes a, the second b
};

/// The same in fp32, for checking.
struct FloatRows {
  std::vector<const float*> rows;
  int inputs = 0;
  bool gated = false;
};

/// All that the host knows of a step. Steps of one shape issue the same operations with the same arguments, if their
/// batches are decoding or checking.
struct StepShape {
  const void* issuer = nullptr;  // whose buffers and cache the operations name
  int sequences = 0;
  int rows = 0;
  int logit_rows = 0;
  int window = 1;
  int head_passes = 0;
  auto operator<=>(const StepShape&) const = default;  // NOLINT(modernize-use-nullptr): it misreads the operator
};

/// Equal blocks of device memory at even distances, which lie back to back on the host.
struct Blocks {
  size_t count = 1;
  size_t stride_bytes = 0;
};

/// Waits for bytes that are on their way from the device. They stay valid while it lives.
using Download = std::function<const std::byte*()>;

/// A device and its kernels. A failure throws.
///
/// Operations and queued copies take effect in the order of the calls, which come from one thread at a time and may
/// return before the work is done. upload() and host_view() stand beside that queue: any thread may call them, for
/// memory that nothing queued will write, nor read in the case of upload().
class Backend {
 public:
  virtual ~Backend() = default;

  /// Such as "cpu avx2". Back ends with one name and precision do the same arithmetic.
  virtual std::string name() const = 0;
  /// Of matrix operands and of state. Sums are in fp32.
  virtual ElementType precision() const = 0;
  virtual ElementType activation_type() const = 0;
  /// What may still be allocated.
  virtual size_t memory_bytes() const = 0;
  /// Whether a row's bits are the same in any batch.
  virtual bool deterministic() const { return true; }
  /// Whether the device's matrix unit makes Hopper's FP8 sum itself.
  virtual bool has_hopper_fp8() const { return false; }
  /// How many products that sum aligns and adds at a time.
  virtual int hopper_fp8_group() const { return 32; }
  /// Whether Summation::kNarrowInputs can be had in this format, on the device's matrix unit.
  virtual bool narrows_inputs(WeightFormat /*format*/) const { return false; }
  /// Whether calls return before their work is done, so that it pays to queue a step behind a running one.
  virtual bool asynchronous() const { return false; }
  /// Whether a decoding batch may have spans of no rows.
  virtual bool takes_padding() const { return false; }
  /// The size to pad a decoding batch to, so that few shapes occur.
  virtual int padded_sequences(int sequences) const { return sequences; }
  /// Whether it replays steps. A checking batch is then padded too: its window to one of a few sizes, and its rows to
  /// that many for each sequence.
  virtual bool replays_steps() const { return false; }
  /// What has gone wrong with the device, on any thread; empty while nothing has.
  virtual std::string failure() const { return {}; }
  /// Grows as the device completes parts of a step. Any thread may ask, and none waits for the device.
  virtual uint64_t progress() const = 0;

  virtual Memory allocate(size_t bytes) = 0;
  virtual std::unique_ptr<Matrix> pack(const MatrixRows& matrix) = 0;
  /// The weights stay as narrow as they are.
  virtual std::unique_ptr<Matrix> pack_narrow(const NarrowMatrix& matrix) = 0;
  /// Only where precision() is fp32.
  virtual std::unique_ptr<Matrix> pack_fp32(const FloatRows& /*matrix*/) {
    throw std::invalid_argument(name() + " has no products with fp32 weights");
  }
  /// Returns when the bytes are there.
  virtual void upload(void* device, std::span<const std::byte> host, Blocks blocks = {}) = 0;
  /// The memory itself if the host can read it, else a copy.
  virtual std::shared_ptr<const std::byte> host_view(const void* device, size_t bytes) = 0;

  /// `host` may be changed as soon as it returns.
  virtual void queue_upload(void* device, std::span<const std::byte> host) = 0;
  virtual Download queue_download(const void* device, size_t bytes) = 0;
  /// Within the device.
  virtual void queue_copy(void* to, const void* from, size_t bytes) = 0;
  /// Queues one step's operations, or replays what they did for an earlier step of this shape.
  virtual void run_step(const StepShape& shape, const std::function<void()>& operations) = 0;
  /// An issuer's last call, since another may take its address.
  virtual void forget_steps(const void* /*issuer*/) {}

  virtual void feed(const FeedOp& op) = 0;
  virtual void gather(const GatherOp& op) = 0;
  virtual void norm(const NormOp& op) = 0;
  virtual void linear(const LinearOp& op) = 0;
  virtual void hyena(const HyenaOp& op) = 0;
  virtual void attention(const AttentionOp& op) = 0;
  virtual void sample(const SampleOp& op) = 0;
  virtual void score(const ScoreOp& op) = 0;

  /// Advances the slots of these layers over AcceptOp::kept, which is the spans of their one checking batch, from the
  /// projections that hyena() was given. The state is then that of so many decoding steps. There is no output.
  virtual void commit(std::span<const HyenaOp> layers) = 0;
  virtual void accept(const AcceptOp& op) = 0;
  virtual void relax(const RelaxOp& op) = 0;
  virtual void advance(const AdvanceOp& op) = 0;
  virtual void spread(const SpreadOp& op) = 0;

  /// Waits for the other ranks to do the same. It must not outlive this back end.
  virtual std::unique_ptr<Collective> open_collective(const CollectiveOptions& options) = 0;
  virtual void add(const AddOp& op) = 0;
  virtual void join(const JoinOp& op) = 0;
};

}  // namespace replisome::kernels
