#include "kernels/cuda/cuda_backend.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/copies.h"
#include "kernels/cuda/drafts/drafts.h"
#include "kernels/cuda/gather.h"
#include "kernels/cuda/graphs.h"
#include "kernels/cuda/hyena/hyena.h"
#include "kernels/cuda/linear/hopper_sum.h"
#include "kernels/cuda/linear/linear.h"
#include "kernels/cuda/milestones.h"
#include "kernels/cuda/nccl/collective.h"
#include "kernels/cuda/parts.h"
#include "kernels/cuda/sampler/sampler.h"
#include "kernels/cuda/scorer.h"

namespace replisome::kernels::cuda {
namespace {

class CudaBackend final : public Backend {
  /// Notes a failure of the copies that other threads make, which no step may ever see.
  template <class Copy>
  auto beside_the_queue(const Copy& copy) {
    try {
      return copy();
    } catch (const std::exception& error) {
      const std::lock_guard lock(failure_mutex_);
      if (failure_.empty()) failure_ = error.what();
      throw;
    }
  }

 public:
  CudaBackend(Gpu gpu, const CudaOptions& options) : context_{std::move(gpu), options, stream_.get()} {}
  ~CudaBackend() override { cudaStreamSynchronize(stream_.get()); }

  std::string name() const override {
    return fmt::format("cuda sm_{}{}{}", context_.gpu.capability, context_.options.sm90 ? "a" : "",
                       context_.options.deterministic ? " deterministic" : "");
  }
  ElementType precision() const override { return ElementType::kBf16; }
  ElementType activation_type() const override { return ElementType::kBf16; }
  bool deterministic() const override { return context_.options.deterministic; }
  bool has_hopper_fp8() const override { return context_.gpu.capability == 89 || context_.gpu.capability == 90; }
  int hopper_fp8_group() const override { return products::fp8_group_of(context_.gpu.capability); }
  bool narrows_inputs(WeightFormat format) const override { return linear_.narrows_inputs(format); }
  bool asynchronous() const override { return true; }
  bool takes_padding() const override { return true; }

  size_t memory_bytes() const override {
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return free;
  }

  int padded_sequences(int sequences) const override {
    if (!context_.options.graphs) return sequences;
    return std::max(sequences, std::min(Graphs::bucket_of(sequences), context_.options.max_sequences));
  }

  bool replays_steps() const override { return context_.options.graphs; }

  std::string failure() const override {
    const std::lock_guard lock(failure_mutex_);
    return failure_;
  }

  uint64_t progress() const override { return milestones_.passed(); }

  Memory allocate(size_t bytes) override { return allocate_device(bytes); }
  std::unique_ptr<Matrix> pack(const MatrixRows& matrix) override { return linear_.pack(matrix); }
  std::unique_ptr<Matrix> pack_narrow(const NarrowMatrix& matrix) override { return linear_.pack(matrix); }
  void upload(void* device, std::span<const std::byte> host, Blocks blocks) override {
    beside_the_queue([&] { copies_.upload(device, host, blocks); });
  }
  std::shared_ptr<const std::byte> host_view(const void* device, size_t bytes) override {
    return beside_the_queue([&] { return copies_.host_view(device, bytes); });
  }

  void queue_upload(void* device, std::span<const std::byte> host) override { copies_.queue_upload(device, host); }
  Download queue_download(const void* device, size_t bytes) override { return copies_.queue_download(device, bytes); }
  void queue_copy(void* to, const void* from, size_t bytes) override {
    if (bytes > 0)
      check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, context_.stream), "a copy of state");
  }

  void run_step(const StepShape& shape, const std::function<void()>& operations) override {
    if (context_.options.graphs) return graphs_.run(shape, operations);
    operations();
  }

  void forget_steps(const void* issuer) override { graphs_.forget(issuer); }

  std::unique_ptr<Collective> open_collective(const CollectiveOptions& options) override {
    context_.keeps_old_scratch = true;
    return open_nccl_collective(context_, copies_, graphs_, options);
  }

  void feed(const FeedOp& op) override { run_feed(context_, op); }
  void gather(const GatherOp& op) override { run_gather(context_, op); }
  void add(const AddOp& op) override { run_add(context_, op); }
  void join(const JoinOp& op) override { run_join(context_, op); }
  void norm(const NormOp& op) override { linear_.run(op); }
  void linear(const LinearOp& op) override { linear_.run(op); }
  void hyena(const HyenaOp& op) override {
    hyena_.run(op);
    mark_layer(op.batch);
  }
  void attention(const AttentionOp& op) override {
    attention_.run(op);
    mark_layer(op.batch);
  }
  void sample(const SampleOp& op) override { sampler_.run(op); }
  void score(const ScoreOp& op) override { run_score(context_, op); }

  void commit(std::span<const HyenaOp> layers) override { hyena_.commit(layers); }
  void accept(const AcceptOp& op) override { run_accept(context_, op); }
  void relax(const RelaxOp& op) override { run_relax(context_, op); }
  void advance(const AdvanceOp& op) override { run_advance(context_, op); }
  void spread(const SpreadOp& op) override { run_spread(context_, op); }

 private:
  /// A decoding or checking step is short and may be a graph, so it gets no marks.
  void mark_layer(const Batch& batch) {
    if (!is_replayable(batch)) milestones_.mark(context_.stream);
  }

  Stream stream_ = make_stream();
  Context context_;
  Copies copies_{context_.stream};
  Linear linear_{context_, copies_};
  Hyena hyena_{context_};
  Attention attention_{context_};
  Sampler sampler_{context_};
  Graphs graphs_{context_};
  mutable Milestones milestones_;

  mutable std::mutex failure_mutex_;
  std::string failure_;
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(const CudaOptions& options) {
  if (options.split) require_nccl();
  Gpu gpu = open_gpu();
  if (options.sm90 && gpu.capability != 90) {
    throw NoGpu(fmt::format("--cuda-isa sm90 needs an sm_90, and {} is sm_{}", gpu.name, gpu.capability));
  }
  return std::make_unique<CudaBackend>(std::move(gpu), options);
}

}  // namespace replisome::kernels::cuda
