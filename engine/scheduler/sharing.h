#pragma once

#include <optional>

#include "engine/scheduler/sequence.h"
#include "engine/state/prefix_cache.h"

namespace replisome::engine {

/// Decides where sequences leave snapshots and which they start from, so that a common prefix is computed once.
class Sharing {
 public:
  /// Fewer tokens than this are not worth a slot, nor the cut of a chunk.
  static constexpr int kLeastTokens = 32;

  Sharing(Cache& cache, bool enabled) : cache_(cache), snapshots_(cache), enabled_(enabled) {}

  PrefixCache& snapshots() { return snapshots_; }
  const PrefixCache& snapshots() const { return snapshots_; }

  /// Of all jobs so far, each counted when it first started.
  uint64_t queried_tokens() const { return queried_tokens_; }
  uint64_t found_tokens() const { return found_tokens_; }

  /// Whether it leaves snapshots.
  bool gives(const Sequence& sequence) const;
  /// Where a waiting sequence would start now.
  int cached_tokens(const Sequence& sequence) const;
  /// Whether one of `running` is about to compute much more of its prefix; that one then leaves a snapshot there.
  bool should_wait(Sequence& sequence, const Jobs& running);
  /// Gives a waiting sequence room for all its known tokens, and the best snapshot to start from; or returns false.
  /// `alone` says that waiting would free nothing. A reading's known scores are appended to `events`.
  bool start(Sequence& sequence, bool alone, std::vector<Event>& events);

  /// Adds the copies that bring in a snapshot's state. The step must hold what it returns.
  SequenceState restore_before(Step& step, Sequence& sequence);
  /// If the sequence has reached one of its forks and there is a slot, adds the copy that makes a snapshot's state.
  std::optional<SequenceState> capture_after(Step& step, const Sequence& sequence);
  /// Once that step is committed.
  void publish(const Sequence& sequence, int position, SequenceState state, int drafter_position);
  /// Keeps the state of a generation that has run its course, for a prompt that goes on from its output.
  void inherit(Sequence& sequence);

 private:
  bool takes(const Sequence& sequence) const;
  void choose_forks(Sequence& sequence) const;

  Cache& cache_;
  PrefixCache snapshots_;
  bool enabled_;
  uint64_t queried_tokens_ = 0;
  uint64_t found_tokens_ = 0;
};

}  // namespace replisome::engine
