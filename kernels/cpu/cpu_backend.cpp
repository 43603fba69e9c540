#include "kernels/cpu/cpu_backend.h"

#include <algorithm>
#include <stdexcept>

#include "kernels/cpu/attention.h"
#include "kernels/cpu/host_limits.h"
#include "kernels/cpu/hyena.h"
#include "kernels/cpu/linear.h"
#include "kernels/cpu/parts.h"
#include "kernels/cpu/relaxer.h"
#include "kernels/cpu/sampler.h"
#include "kernels/cpu/scorer.h"
#include "kernels/cpu/shared_collective.h"

namespace replisome::kernels::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const CpuOptions& options)
      : workers_(*options.isa, options.threads, options.precision), max_rows_(options.max_rows) {}

  std::string name() const override { return std::string("cpu ") + workers_.isa.arithmetic; }
  ElementType precision() const override { return workers_.precision; }
  ElementType activation_type() const override { return ElementType::kFp32; }
  size_t memory_bytes() const override { return available_memory_bytes(); }
  uint64_t progress() const override { return workers_.pool.tasks_done(); }

  Memory allocate(size_t bytes) override { return allocate_host(bytes); }
  void upload(void* device, std::span<const std::byte> host, Blocks blocks) override {
    const size_t size = host.size() / blocks.count;
    for (size_t block = 0; block < blocks.count; ++block) {
      copy_to_memory(static_cast<std::byte*>(device) + block * blocks.stride_bytes, host.subspan(block * size, size));
    }
  }
  std::shared_ptr<const std::byte> host_view(const void* device, size_t /*bytes*/) override {
    return {std::shared_ptr<const void>(), static_cast<const std::byte*>(device)};
  }

  std::unique_ptr<Matrix> pack(const MatrixRows& matrix) override { return packed(matrix); }
  std::unique_ptr<Matrix> pack_narrow(const NarrowMatrix& matrix) override { return packed(matrix); }
  std::unique_ptr<Matrix> pack_fp32(const FloatRows& matrix) override {
    if (precision() != ElementType::kFp32) throw std::invalid_argument("fp32 weights need fp32 precision");
    return packed(matrix);
  }

  void queue_upload(void* device, std::span<const std::byte> host) override {
    std::copy(host.begin(), host.end(), static_cast<std::byte*>(device));
  }
  Download queue_download(const void* device, size_t bytes) override {
    const auto* first = static_cast<const std::byte*>(device);
    return [copy = std::vector(first, first + bytes)] { return copy.data(); };
  }
  void queue_copy(void* to, const void* from, size_t bytes) override {
    copy_to_memory(static_cast<std::byte*>(to), {static_cast<const std::byte*>(from), bytes});
  }
  void run_step(const StepShape& /*shape*/, const std::function<void()>& operations) override { operations(); }

  void feed(const FeedOp& op) override {
    for (int32_t& token : std::span(op.tokens, op.rows)) {
      if (token < 0) token = std::max(op.samples[drawn_by(token)].token, 0);
    }
  }

  void gather(const GatherOp& op) override {
    const size_t width = op.width;
    for_each_row(workers_, op.rows, op.width, [&](int row) {
      float* output = static_cast<float*>(op.output) + row * width;
      const size_t first = op.indices[row] * width;
      if (op.weights != nullptr) {
        std::transform(op.weights + first, op.weights + first + width, output, to_float);
      } else {
        std::copy_n(static_cast<const float*>(op.activations) + first, width, output);
      }
    });
  }

  void linear(const LinearOp& op) override {
    if (op.rows > max_rows_) throw std::length_error("more rows than the back end was made for");
    run_linear(workers_, op, prepared_.get());
  }

  void norm(const NormOp& op) override { run_norm(workers_, op); }
  void hyena(const HyenaOp& op) override { run_hyena(workers_, fft_, op); }
  void attention(const AttentionOp& op) override { run_attention(workers_, op); }
  void sample(const SampleOp& op) override { run_sample(workers_, op); }
  void score(const ScoreOp& op) override { run_score(workers_, op); }

  void commit(std::span<const HyenaOp> layers) override { run_commit(workers_, layers); }
  void relax(const RelaxOp& op) override { run_relax(workers_, op); }

  void accept(const AcceptOp& op) override {
    for (int i = 0; i < op.sequences; ++i) op.kept[i] = kept_of(op.spans[i], op.drafts, op.samples);
  }

  void advance(const AdvanceOp& op) override {
    for (int i = 0; i < op.sequences; ++i) advance_sequence(op, i);
  }

  void spread(const SpreadOp& op) override {
    for_each_row(workers_, op.rows, std::max(op.count, 1), [&](size_t row) {
      for (int i = 0; i < op.count; ++i)
        op.output[row * op.output_stride + op.ids[i]] = op.input[row * op.input_stride + i];
    });
  }

  std::unique_ptr<Collective> open_collective(const CollectiveOptions& options) override {
    return open_shared_collective(options);
  }
  void add(const AddOp& op) override { run_add(workers_, op); }
  void join(const JoinOp& op) override { run_join(workers_, op); }

 private:
  template <class Source>
  std::unique_ptr<Matrix> packed(const Source& source) {
    auto matrix = std::make_unique<PackedMatrix>(workers_, source);
    if (matrix->inputs > widest_inputs_) {
      widest_inputs_ = matrix->inputs;
      prepared_ = allocate_host(prepared_bytes(max_rows_, widest_inputs_));
    }
    return matrix;
  }

  Workers workers_;
  FftFilter fft_;
  int max_rows_;
  int widest_inputs_ = 0;
  Memory prepared_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options) { return std::make_unique<CpuBackend>(options); }

}  // namespace replisome::kernels::cpu
