#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/model/step.h"
#include "engine/scheduler/batch.h"
#include "engine/speculation/drafter.h"
#include "engine/state/prefix_cache.h"

namespace replisome::engine {

/// The scheduler's side of speculative decoding: when a step checks drafts, and how much of each it may.
class Speculator {
 public:
  using Clock = std::chrono::steady_clock;

  struct Settings {
    DraftPolicy::Limits limits;
    bool has_head = false;
    bool relaxed = false;
  };

  Speculator(const Cache& cache, PrefixCache& room, std::unique_ptr<Drafter> drafter, const Settings& settings);

  const Settings& settings() const { return settings_; }
  /// Whether a launched step checks or makes drafts. The positions of the next then depend on its results.
  bool awaits_results() const { return !launched_.empty() && launched_.back().speculates; }

  /// Decides how far to draft for this batch. False if the launched steps must end first.
  bool ready_for(std::span<const BatchEntry> batch);
  /// Then runs the drafter, which needs the state that `step` starts with, and so takes its first copies. Sets the
  /// step's passes of a head.
  void draft(std::span<const BatchEntry> batch, Step& step, Clock::time_point now);
  /// What that step checks for an entry of the batch.
  Draft take_draft(size_t entry);

  void note_outcome(Sequence& sequence, const Draft& checked, int accepted);
  /// Of the oldest launched step.
  void note_end(Clock::time_point now);
  void forget_launched() { launched_.clear(); }
  void add_to(EngineLoad& load) const;

 private:
  struct Launched {
    std::optional<DraftPolicy::Cost> cost;  // if all its sequences decode
    Clock::time_point planned;
    bool speculates = false;
  };

  void list_requests(std::span<const BatchEntry> batch, int most);
  int longest_draft(int sequences) const;
  int room_after(Sequence& sequence, int rows);
  int choose_drafts(std::span<const BatchEntry> batch);

  kernels::Backend& backend_;
  PrefixCache& room_;
  std::unique_ptr<Drafter> drafter_;
  Settings settings_;
  DraftPolicy policy_;

  std::optional<int> reach_;  // chosen for a step that is not launched yet; empty unless all its sequences decode
  std::vector<DraftRequest> requests_;  // for the batch's entries, in order, but for readings
  std::vector<DraftPolicy::Candidate> candidates_;
  bool checks_ = false;
  std::deque<Launched> launched_;
  Clock::time_point last_end_;

  uint64_t drafts_ = 0;
  uint64_t drafted_tokens_ = 0;
  uint64_t accepted_tokens_ = 0;
};

}  // namespace replisome::engine
