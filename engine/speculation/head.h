#pragma once

#include <memory>
#include <string>

#include "engine/model/blueprint.h"
#include "engine/model/draft_head.h"
#include "engine/model/model.h"
#include "engine/model/weights.h"

namespace replisome::engine {

class HeadCheckpoint;

/// A head that has been opened and found to fit its target, and whose weights have not been read.
struct HeadPlan {
  std::shared_ptr<const HeadCheckpoint> checkpoint;
  std::string name;    // such as "mtp demo-head" or "eagle3 NAME"
  StateLayout layout;  // one layer of attention, from offset 0
  size_t weight_bytes = 0;
};

/// `draft` is the value of --draft, which names_a_head(). Throws InputError, with both figures where the head was made
/// for another vocabulary, width or depth.
HeadPlan plan_head(const std::string& draft, const Blueprint& target, kernels::ElementType state_type);

struct LoadedHead {
  std::unique_ptr<DraftHead> head;
  uint64_t hash = 0;  // of its shape and weights
  size_t bytes = 0;
};

/// It shares the embedding and the output matrix of `weights`, which may be moved but must outlive it.
LoadedHead load_head(const HeadPlan& plan, kernels::Backend& backend, const Blueprint& target, const Weights& weights,
                     const StepLimits& limits);

}  // namespace replisome::engine
