#pragma once

#include <vector>

#include "engine/model/runner.h"
#include "engine/speculation/drafter.h"

namespace replisome::engine {

/// Drafts with a smaller model, whose state is the cache's StateLayout::drafter.
///
/// That state takes in only tokens that are certain. While nothing is drafted it falls behind, and catches up many
/// tokens at a time, so that a drafter that is of no use costs little. A sequence may also start far behind: from a
/// scored prefix, or after a handoff without this state. That is made up only if enough tokens remain to repay it.
class ModelDrafter final : public Drafter {
 public:
  /// `spare_slots` has room for the model's Hyena state in as many sequences as draft in one step.
  ModelDrafter(Model& model, const Cache& cache, const StepLimits& limits, std::span<const Token, 4> bases,
               std::byte* spare_slots);

  void draft(std::span<DraftRequest> requests) override;

 private:
  void catch_up(DraftRequest& request, int end);
  void take_in(DraftRequest& request, int rows);
  void launch_catching_up();
  void draft_together();
  void sample_last_row(const DraftRequest& request, int pass);

  const Cache& cache_;
  int most_rows_;
  std::byte* spare_slots_;
  Runner runner_;
  Step step_;
  std::vector<DraftRequest*> drafting_;  // those that want the most first
};

}  // namespace replisome::engine
