#include "engine/speculation/ngram_index.h"

#include <bit>

namespace replisome::engine {
namespace {

constexpr size_t kFewestBuckets = 256;
constexpr size_t kMostBuckets = size_t{1} << 17;
constexpr size_t kEntriesEachBucket = 2;  // at most, on average
constexpr int kEntriesEachCall = 2048;

}  // namespace

void NgramIndex::catch_up(std::span<const Token> tokens) {
  const int size = static_cast<int>(tokens.size());
  const int orders = static_cast<int>(orders_.size());
  const size_t wanted =
      std::clamp(std::bit_ceil(tokens.size() * orders / kEntriesEachBucket), kFewestBuckets, kMostBuckets);
  int budget = kEntriesEachCall / orders;
  if (wanted > buckets_.size()) {
    buckets_.assign(wanted, Places{});
    begin_ = end_ = size;
  } else if (size - end_ > budget) {
    begin_ = end_ = size;
  }
  const int oldest = std::max(0, size - static_cast<int>(kMostBuckets * kEntriesEachBucket) / orders);
  for (; end_ < size; --budget) file(tokens, end_++);
  for (; budget > 0 && begin_ > oldest; --budget) file(tokens, --begin_);
}

NgramIndex::Places NgramIndex::find(const NgramContext& context, int order) const {
  if (buckets_.empty() || context.size() < order) return {};
  return buckets_[bucket(context, context.size(), order)];
}

int NgramIndex::match_length(const NgramContext& context, int place) {
  const int end = context.size();
  const int most = std::min(place, kLongestMatch);
  int length = 0;
  while (length < most && context[place - 1 - length] == context[end - 1 - length]) ++length;
  return length;
}

size_t NgramIndex::bucket(const NgramContext& context, int end, int order) const {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  uint64_t hash = order;
  for (int i = end - order; i < end; ++i) hash = (std::rotl(hash, 23) + context[i]) * kGoldenRatio;
  return hash >> (64 - std::countr_zero(buckets_.size()));
}

// A bucket keeps its latest places, in whatever order they come.
void NgramIndex::file(std::span<const Token> tokens, int place) {
  for (const int order : orders_) {
    if (place < order) continue;
    Places& places = buckets_[bucket({tokens}, place, order)];
    if (std::ranges::find(places, place) != places.end()) continue;
    int32_t& oldest = *std::ranges::min_element(places);
    oldest = std::max(oldest, place);
  }
}

}  // namespace replisome::engine
