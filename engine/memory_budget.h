#pragma once

#include "engine/device/choice.h"
#include "engine/model/blueprint.h"
#include "engine/model/precision_plan.h"
#include "engine/state/cache.h"

namespace replisome::engine {

/// Divides a device's memory between a rank's share of a model and its cache. What does not fit is an InputError with
/// the numbers.
class MemoryBudget {
 public:
  MemoryBudget(const Checkpoint& checkpoint, const EngineOptions& options, const DeviceChoice& device,
               const PrecisionPlan& plan, const Split& split, const StateLayout& layout, size_t drafter_bytes)
      : checkpoint_(checkpoint),
        options_(options),
        device_(device),
        layout_(layout),
        blueprint_(blueprint_of(checkpoint.architecture())),
        split_(split),
        weight_bytes_(model_bytes(checkpoint.architecture(), plan, split.own()) + drafter_bytes),
        drafts_(drafter_bytes > 0),
        widens_(device.sm90 && (plan.has_narrow_blocks() || plan.hopper == HopperFp8::kFirstBlock)) {}

  /// Before the weights are read. On a GPU it is an upper bound.
  CacheSize foresee(size_t free_bytes) const;
  /// On a GPU, once the weights and the working memory are in place.
  CacheSize settle(size_t free_bytes) const;
  /// What a GPU needs beside its weights and its cache.
  size_t gpu_working_bytes() const;

 private:
  size_t caches() const { return options_.hands_off_to_itself ? 2 : 1; }
  size_t least_cache_bytes() const { return caches() * (layout_.slot_bytes + 2 * layout_.page_bytes); }
  std::string name() const;
  size_t logit_bytes() const;
  size_t foresee_on_cpu(size_t free_bytes) const;
  size_t foresee_on_gpu(size_t free_bytes) const;
  CacheSize divide(size_t cache_bytes) const;

  const Checkpoint& checkpoint_;
  const EngineOptions& options_;
  const DeviceChoice& device_;
  const StateLayout& layout_;
  Blueprint blueprint_;
  Split split_;
  size_t weight_bytes_;
  bool drafts_;
  bool widens_;  // a matrix at a time, to bf16
};

}  // namespace replisome::engine
