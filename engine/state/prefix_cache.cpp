#include "engine/state/prefix_cache.h"

#include <algorithm>

namespace replisome::engine {
namespace {

/// `position` is before the snapshot's own.
Snapshot trimmed(const Snapshot& snapshot, int position) {
  const auto first = []<class T>(const std::vector<T>& values, size_t count) {
    return std::vector<T>(values.begin(), values.begin() + static_cast<ptrdiff_t>(std::min(count, values.size())));
  };
  return {first(snapshot.tokens, position + 1),
          position,
          first(snapshot.logprobs, position),
          {snapshot.state.slot, first(snapshot.state.pages, pages_for(position))},
          std::min(snapshot.drafter_position, position)};
}

}  // namespace

int common_prefix(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<int>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
}

PrefixCache::Match PrefixCache::best(std::span<const Token> tokens, bool with_logprobs) const {
  const bool trims = cache_.layout().slot_bytes == 0;
  Match best{snapshots_.end()};
  for (auto entry = snapshots_.begin(); entry != snapshots_.end(); ++entry) {
    const Snapshot& snapshot = **entry;
    if (snapshot.position <= best.position || (with_logprobs && snapshot.logprobs.empty())) continue;
    // The last log-probability is of the token at the position, of which the state knows nothing.
    const int common = common_prefix(snapshot.tokens, tokens) - (with_logprobs ? 1 : 0);
    const int position = std::min({snapshot.position, common, static_cast<int>(tokens.size()) - 1});
    const bool serves = position == snapshot.position || (trims && position >= kLeastTrimmedTokens);
    if (serves && position > best.position) best = {entry, position};
  }
  return best;
}

std::shared_ptr<const Snapshot> PrefixCache::find(std::span<const Token> tokens, bool with_logprobs) {
  const std::lock_guard lock(mutex_);
  const auto [entry, position] = best(tokens, with_logprobs);
  if (entry == snapshots_.end()) return nullptr;
  snapshots_.splice(snapshots_.begin(), snapshots_, entry);
  return position == (*entry)->position ? *entry : std::make_shared<Snapshot>(trimmed(**entry, position));
}

int PrefixCache::longest_position(std::span<const Token> tokens, bool with_logprobs) const {
  const std::lock_guard lock(mutex_);
  return best(tokens, with_logprobs).position;
}

int PrefixCache::longest_overlap(std::span<const Token> tokens) const {
  int longest = 0;
  for (const auto& snapshot : snapshots_) longest = std::max(longest, common_prefix(snapshot->tokens, tokens));
  return longest;
}

void PrefixCache::insert(Snapshot snapshot) {
  snapshot.state = cache_.share(snapshot.state, snapshot.position, Hold::kKeep);
  const std::lock_guard lock(mutex_);
  const auto twin = std::find_if(snapshots_.begin(), snapshots_.end(), [&](const auto& other) {
    return other->position == snapshot.position && other->tokens == snapshot.tokens;
  });
  if (twin == snapshots_.end()) {
    snapshots_.emplace_front();
  } else {
    snapshots_.splice(snapshots_.begin(), snapshots_, twin);
    if (snapshot.logprobs.size() <= (*twin)->logprobs.size()) return;
  }
  snapshots_.front() = std::make_shared<Snapshot>(std::move(snapshot));
}

bool PrefixCache::grow(SequenceState& state, int tokens) {
  while (!cache_.grow(state, tokens)) {
    const std::lock_guard lock(mutex_);
    if (snapshots_.empty() || !cache_.could_grow(state, tokens)) return false;
    snapshots_.pop_back();
  }
  return true;
}

}  // namespace replisome::engine
