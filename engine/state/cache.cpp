#include "engine/state/cache.h"

#include <algorithm>

namespace replisome::engine {

CacheSize divide_cache(const StateLayout& layout, size_t bytes, int max_slots, int context) {
  const auto fitting = [](size_t room, size_t each, size_t most) {
    return each == 0 ? most : std::min(room / each, most);
  };
  const size_t slots = std::max(fitting(bytes / 2, layout.slot_bytes, max_slots), size_t{1});
  if (slots * layout.slot_bytes > bytes) return {};
  constexpr size_t kMostPages = size_t{1} << 24;
  const size_t usable = std::min(slots * pages_for(context), kMostPages);
  return {static_cast<int>(slots),
          static_cast<int>(fitting(bytes - slots * layout.slot_bytes, layout.page_bytes, usable))};
}

Cache::Cache(kernels::Backend& backend, StateLayout layout, CacheSize size, std::function<void()> on_return,
             bool poison, std::unique_ptr<Mirror> mirror)
    : backend_(backend),
      layout_(std::move(layout)),
      poison_(poison),
      mirror_(std::move(mirror)),
      slot_memory_(backend.allocate(layout_.slot_bytes * size.slots)),
      page_memory_(backend.allocate(layout_.page_bytes * size.pages)),
      slots_(size.slots, on_return),
      pages_(size.pages, std::move(on_return)) {}

kernels::StateView Cache::view(const StateLayout::Layer& layer) const {
  if (layer.paged) return {page_memory_.get() + layer.offset, layout_.page_bytes};
  return {slot_memory_.get() + layer.offset, layout_.slot_bytes};
}

bool Cache::grow(SequenceState& state, int tokens) {
  const int lacking = pages_for(tokens) - static_cast<int>(state.pages.size());
  if ((!state.slot && slots_.available() == 0) || (lacking > 0 && pages_.available() < lacking)) return false;
  if (!state.slot) state.slot = take(slots_, {slot_memory_.get(), layout_.slot_bytes});
  for (int page = 0; page < lacking; ++page)
    state.pages.push_back(take(pages_, {page_memory_.get(), layout_.page_bytes}));
  return true;
}

bool Cache::could_grow(const SequenceState& state, int tokens) const {
  const int lacking = pages_for(tokens) - static_cast<int>(state.pages.size());
  return (state.slot || slots_.in_use() < slots_.capacity()) && pages_.in_use() + lacking <= pages_.capacity();
}

SequenceState Cache::share(const SequenceState& state, int tokens, Hold hold) {
  SequenceState shared{slots_.share(state.slot, hold)};
  for (int page = 0; page < pages_for(tokens); ++page) shared.pages.push_back(pages_.share(state.pages.at(page), hold));
  return shared;
}

std::span<std::byte> Cache::drafters_part(const Lease& slot) const {
  const kernels::StateView slots{slot_memory_.get(), layout_.slot_bytes};
  return std::span(slots[*slot], layout_.slot_bytes).last(layout_.drafter->slot_bytes);
}

StateCopy Cache::copy_of(Rooms rooms) const {
  const kernels::StateView all = rooms.pages ? kernels::StateView{page_memory_.get(), layout_.page_bytes}
                                             : kernels::StateView{slot_memory_.get(), layout_.slot_bytes};
  return {all[rooms.to], all[rooms.from], all.stride_bytes, rooms};
}

Lease Cache::take(Pool& pool, kernels::StateView memory) {
  Lease lease = pool.take();
  if (poison_ && memory.stride_bytes > 0) {
    backend_.upload(memory[*lease], std::vector(memory.stride_bytes, std::byte{0xff}));
  }
  return lease;
}

}  // namespace replisome::engine
