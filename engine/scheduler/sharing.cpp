#include "engine/scheduler/sharing.h"

#include <utility>

namespace replisome::engine {
namespace {

/// Snapshots at this position and its doublings bound what a late change in a long sequence costs.
constexpr int kFirstSparseFork = 8192;

bool needs_logprobs(const Sequence& sequence) { return sequence.reader != nullptr; }

}  // namespace

bool Sharing::gives(const Sequence& sequence) const {
  return enabled_ && sequence.task != Task::kReserve && (!sequence.reader || sequence.reader->gives_snapshots());
}

bool Sharing::takes(const Sequence& sequence) const {
  return enabled_ && sequence.task != Task::kReserve && (!sequence.reader || sequence.reader->takes_snapshots());
}

int Sharing::cached_tokens(const Sequence& sequence) const {
  return takes(sequence) ? snapshots_.longest_position(sequence.tokens, needs_logprobs(sequence)) : 0;
}

bool Sharing::should_wait(Sequence& sequence, const Jobs& running) {
  if (!takes(sequence)) return false;
  const auto awaited = running.find(sequence.awaited_job);
  if (awaited != running.end() && !awaited->second->paused() &&
      awaited->second->forks.contains(sequence.awaited_fork)) {
    return true;
  }

  Sequence* giver = nullptr;
  int furthest = cached_tokens(sequence) + kLeastTokens - 1;
  for (const auto& [job, other] : running) {
    if (!gives(*other) || other->paused() || (needs_logprobs(sequence) && !other->reader)) continue;
    const int fork = common_prefix(sequence.tokens, other->tokens) - 1;
    if (fork > furthest && (fork > other->consumed || other->forks.contains(fork))) {
      giver = other.get();
      furthest = fork;
    }
  }
  if (giver == nullptr) return false;
  giver->forks.insert(furthest);
  sequence.awaited_job = giver->id;
  sequence.awaited_fork = furthest;
  return true;
}

bool Sharing::start(Sequence& sequence, bool alone, std::vector<Event>& events) {
  const int tokens = sequence.planned_length();
  if (const auto snapshot = takes(sequence) ? snapshots_.find(sequence.tokens, needs_logprobs(sequence)) : nullptr) {
    SequenceState origin = cache_.share(snapshot->state, snapshot->position, Hold::kUse);
    SequenceState state{
        .pages = {origin.pages.begin(), origin.pages.begin() + snapshot->position / kernels::kPageTokens}};
    if (snapshots_.grow(state, tokens)) {
      sequence.state = std::move(state);
      sequence.origin = std::move(origin);
      sequence.consumed = sequence.committed = snapshot->position;
      sequence.drafting.position = snapshot->drafter_position;
      if (sequence.reader) sequence.reader->take_known(snapshot->logprobs, events);
    } else if (!alone) {
      return false;
    }
  }
  if (!snapshots_.grow(sequence.state, tokens)) return false;
  if (!sequence.cached_tokens) {
    sequence.cached_tokens = sequence.consumed;
    queried_tokens_ += takes(sequence) ? sequence.length() : 0;
    found_tokens_ += sequence.consumed;
  }
  if (gives(sequence)) choose_forks(sequence);
  return true;
}

void Sharing::choose_forks(Sequence& sequence) const {
  const auto fork_at = [&](int position) {
    if (position >= sequence.consumed + kLeastTokens && position < sequence.length()) sequence.forks.insert(position);
  };
  fork_at(sequence.prompt_length - 1);
  fork_at(sequence.shared_prefix - 1);
  fork_at(snapshots_.longest_overlap(sequence.tokens) - 1);  // where it leaves an earlier sequence, others may
  for (int position = kFirstSparseFork; position + kFirstSparseFork / 2 < sequence.length(); position *= 2) {
    fork_at(position);
  }
}

SequenceState Sharing::restore_before(Step& step, Sequence& sequence) {
  if (!sequence.origin.slot) return {};
  step.copies_before.push_back(cache_.slot_copy(sequence.state.slot, sequence.origin.slot));
  if (sequence.consumed % kernels::kPageTokens != 0) {
    const Lease& own = sequence.state.pages.at(sequence.consumed / kernels::kPageTokens);
    step.copies_before.push_back(cache_.page_copy(own, sequence.origin.pages.back()));
  }
  return std::exchange(sequence.origin, {});
}

std::optional<SequenceState> Sharing::capture_after(Step& step, const Sequence& sequence) {
  SequenceState copy;
  if (!sequence.forks.contains(sequence.consumed) || !snapshots_.grow(copy, 0)) return {};
  step.copies_after.push_back(cache_.slot_copy(copy.slot, sequence.state.slot));
  copy.pages.assign(sequence.state.pages.begin(), sequence.state.pages.begin() + pages_for(sequence.consumed));
  return copy;
}

void Sharing::publish(const Sequence& sequence, int position, SequenceState state, int drafter_position) {
  const auto tokens = std::span(sequence.tokens).first(std::min(position + 1, sequence.length()));
  const auto logprobs = sequence.reader ? sequence.reader->logprobs().first(position) : std::span<const float>();
  snapshots_.insert({{tokens.begin(), tokens.end()},
                     position,
                     {logprobs.begin(), logprobs.end()},
                     std::move(state),
                     drafter_position});
}

void Sharing::inherit(Sequence& sequence) {
  if (gives(sequence) && sequence.consumed >= sequence.prompt_length + kLeastTokens) {
    publish(sequence, sequence.consumed, std::exchange(sequence.state, {}), sequence.drafting.position);
  }
}

}  // namespace replisome::engine
