#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "engine/model/runner.h"
#include "engine/model_info.h"
#include "engine/scheduler/sequence.h"

namespace replisome::engine {

struct Delivery {
  std::shared_ptr<const Sequence> to;
  Event event;
};

/// Decides what each step holds, and turns its samples into events. Older jobs go first, in everything: when pages run
/// out, the youngest gives up its state and computes it again later. It has no thread and no clock.
class Scheduler {
 public:
  /// Events are appended to `outbox`, after the room of a job that they end is free.
  Scheduler(Cache& cache, const ModelInfo& model, int max_batch, int prefill_chunk, std::vector<Delivery>& outbox);

  void add(std::shared_ptr<Sequence> sequence);
  void resume(JobId job, SampledToken first);
  void cancel(JobId job);
  void fail_all(const std::string& message);

  /// Empty if nothing can run.
  const Step& plan();
  void commit(std::span<const kernels::Sample> samples);

  int running() const { return static_cast<int>(running_.size() + reserved_.size()); }
  int waiting() const { return static_cast<int>(waiting_.size()); }
  uint64_t preemptions() const { return preemptions_; }

 private:
  using Jobs = std::map<JobId, std::shared_ptr<Sequence>>;

  bool make_room(Sequence& sequence);
  void admit();
  StateManifest manifest_of(const Sequence& sequence) const;
  void send_state(const std::shared_ptr<Sequence>& sequence);
  void deliver_token(const std::shared_ptr<Sequence>& sequence, SampledToken token);
  void finish(std::shared_ptr<Sequence> sequence, Event last);

  Cache& cache_;
  const ModelInfo& model_;
  size_t max_batch_;
  int prefill_chunk_;
  std::vector<Delivery>& outbox_;

  Jobs waiting_;
  Jobs reserved_;
  Jobs running_;
  uint64_t preemptions_ = 0;
  Step step_;
  std::vector<std::shared_ptr<Sequence>> planned_;  // one for each of the step's spans
};

}  // namespace replisome::engine
