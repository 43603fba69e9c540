#pragma once

#include <map>
#include <mutex>
#include <tuple>

#include "engine/state/cache.h"
#include "engine/state/transfer.h"

namespace replisome::engine {

/// A reservation's room, and the list of the pieces that it awaits.
class IncomingState final : public Reservation {
 public:
  IncomingState(const Cache& cache, SequenceState state, StateManifest expected);

  void open(const StateManifest& manifest) override;
  void write(const PieceHeader& header, std::span<const std::byte> bytes) override;
  std::string missing() const override;

  /// Hands the room over, complete or not. Later writes do nothing.
  SequenceState close();

 private:
  using Key = std::tuple<uint32_t, StateKind, uint32_t, uint32_t>;  // layer, kind, first token, tokens
  static Key key_of(const PieceHeader& header);

  const Cache& cache_;
  const StateManifest expected_;
  mutable std::mutex mutex_;
  SequenceState state_;
  bool opened_ = false;
  std::map<Key, bool> arrived_;
};

}  // namespace replisome::engine
