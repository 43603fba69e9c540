#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/state/layout.h"
#include "engine/state/mirror.h"
#include "engine/state/pool.h"
#include "kernels/backend.h"

namespace replisome::engine {

struct SequenceState {
  Lease slot;
  std::vector<Lease> pages;
};

/// Two slots or two pages, by their numbers.
struct Rooms {
  bool pages = false;
  int32_t to = 0;
  int32_t from = 0;
};

/// Of a slot or a page, within the device.
struct StateCopy {
  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  size_t bytes = 0;
  Rooms rooms;  // for other ranks; a drafter's copies need none
};

struct CacheSize {
  int slots = 0;
  int pages = 0;
};

/// Slots get at most half of `bytes`, but at least one; pages get the rest. Zero pages if `bytes` is too little.
CacheSize divide_cache(const StateLayout& layout, size_t bytes, int max_slots, int context);

/// The device memory that holds sequences' state. One thread takes room; any may give it back.
class Cache {
 public:
  /// `on_return` is called whenever room comes back. `poison` fills room with NaN before it is lent.
  Cache(kernels::Backend& backend, StateLayout layout, CacheSize size, std::function<void()> on_return = {},
        bool poison = false, std::unique_ptr<Mirror> mirror = nullptr);

  kernels::Backend& backend() const { return backend_; }
  const StateLayout& layout() const { return layout_; }
  /// Null unless this is rank 0's share of a split model's state.
  Mirror* mirror() const { return mirror_.get(); }
  /// Of all ranks' shares together.
  const StateLayout& whole_layout() const { return mirror_ ? mirror_->whole_layout() : layout_; }
  const Pool& slots() const { return slots_; }
  const Pool& pages() const { return pages_; }

  /// A layer's part of the slots, or of the pages if it is paged.
  kernels::StateView view(const StateLayout::Layer& layer) const;
  kernels::StateView view(size_t layer) const { return view(layout_.layers[layer]); }

  /// Gives `state` a slot and pages for `tokens`; or returns false and changes nothing.
  bool grow(SequenceState& state, int tokens);
  /// Whether it could, if what is only kept were given up.
  bool could_grow(const SequenceState& state, int tokens) const;
  /// Further holds on the slot, and on the pages of the first `tokens`.
  SequenceState share(const SequenceState& state, int tokens, Hold hold);

  /// The end of a slot that is StateLayout::drafter's.
  std::span<std::byte> drafters_part(const Lease& slot) const;
  StateCopy slot_copy(const Lease& to, const Lease& from) const { return copy_of({false, *to, *from}); }
  StateCopy page_copy(const Lease& to, const Lease& from) const { return copy_of({true, *to, *from}); }
  StateCopy copy_of(Rooms rooms) const;

 private:
  Lease take(Pool& pool, kernels::StateView memory);

  kernels::Backend& backend_;
  StateLayout layout_;
  bool poison_;
  std::unique_ptr<Mirror> mirror_;
  kernels::Memory slot_memory_;
  kernels::Memory page_memory_;
  Pool slots_;
  Pool pages_;
};

}  // namespace replisome::engine
