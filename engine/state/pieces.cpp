#include "engine/state/pieces.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace replisome::engine {
namespace {

using kernels::kPageTokens;
using kernels::kStripChannels;

/// A piece's home in the cache: `blocks` blocks (a head's keys or values, or a strip), each a ring of `rows` rows of
/// `parts` runs. On the wire, keys and values go block by block, and the rest row by row across all strips.
struct PieceShape {
  size_t offset;  // of the first block, in the layer's part of the page or slot
  size_t block_stride;
  size_t blocks;
  size_t rows;
  size_t parts;
  size_t run_bytes;
  size_t first_row;
  size_t filled_rows;

  size_t block_bytes() const { return rows * parts * run_bytes; }
};

/// The model's own, or its drafter's.
const StateLayout& owner_of(const StateLayout& layout, uint32_t layer) {
  return layer < layout.layers.size() ? layout : *layout.drafter;
}

const StateLayout::Layer& layer_of(const StateLayout& layout, uint32_t layer) {
  return layer < layout.layers.size() ? layout.layers[layer] : layout.drafter->layers[layer - layout.layers.size()];
}

PieceShape shape_of(const StateLayout& whole, const PieceHeader& piece) {
  const StateLayout& layout = owner_of(whole, piece.state.layer);
  const size_t element = size_of(layout.type);
  if (is_paged(piece.state.kind)) {
    const size_t block = kernels::kv_block_bytes(layout.type, layout.fp8_pages, layout.head_size);
    return {0, block, size_t{2} * layout.kv_heads, kPageTokens, 1, block / kPageTokens, 0, piece.tokens};
  }
  const kernels::StripLayout& strip = layer_of(whole, piece.state.layer).strip;
  PieceShape shape{strip.inner_offset(),
                   strip.bytes(),
                   static_cast<size_t>(layout.strips()),
                   static_cast<size_t>(strip.ring_rows),
                   1,
                   element * kStripChannels,
                   piece.first_token,
                   piece.tokens};
  if (piece.state.kind == StateKind::kProjections) {
    shape.offset = 0;
    shape.rows = kernels::StripLayout::kProjectionRows;
    shape.parts = 3;
  } else if (piece.state.kind == StateKind::kModes) {
    shape.rows = shape.filled_rows = kernels::kModes;
    shape.run_bytes = sizeof(float) * kStripChannels;
    shape.first_row = 0;
  }
  return shape;
}

/// Calls copy(offset in the block, offset on the wire, bytes) for each run of one block.
template <class Copy>
void for_each_run(StateKind kind, const PieceShape& shape, size_t block, const Copy& copy) {
  if (is_paged(kind)) {
    const size_t sent = shape.filled_rows * shape.run_bytes;
    const size_t scales = kind == StateKind::kFp8KeysAndValues ? shape.filled_rows : 0;
    copy(0, block * sent, sent - scales);
    if (scales > 0) copy(shape.block_bytes() - kPageTokens, (block + 1) * sent - scales, scales);
    return;
  }
  for (size_t row = 0; row < shape.filled_rows; ++row) {
    for (size_t part = 0; part < shape.parts; ++part) {
      copy(((shape.first_row + row) % shape.rows * shape.parts + part) * shape.run_bytes,
           ((row * shape.parts + part) * shape.blocks + block) * shape.run_bytes, shape.run_bytes);
    }
  }
}

const Lease& lease_of(const SequenceState& state, const PieceHeader& piece) {
  return is_paged(piece.state.kind) ? state.pages.at(piece.first_token / kPageTokens) : state.slot;
}

bool is_full_page(const PieceHeader& piece) { return is_paged(piece.state.kind) && piece.tokens == kPageTokens; }

/// A drafter's state is on rank 0 alone.
bool is_split(const Cache& cache, const PieceHeader& piece) {
  return cache.mirror() != nullptr && piece.state.layer < cache.layout().layers.size();
}

}  // namespace

std::vector<LayerState> layer_states(const StateLayout& layout, bool with_drafter) {
  std::vector<LayerState> states;
  const size_t layers = layout.layers.size() + (with_drafter ? layout.drafter->layers.size() : 0);
  for (uint32_t index = 0; index < layers; ++index) {
    const StateLayout::Layer& layer = layer_of(layout, index);
    if (layer.paged) {
      states.push_back(
          {index, owner_of(layout, index).fp8_pages ? StateKind::kFp8KeysAndValues : StateKind::kKeysAndValues});
    } else {
      states.push_back({index, StateKind::kProjections});
      states.push_back({index, layer.taps > 0 ? StateKind::kFilterInputs : StateKind::kModes});
    }
  }
  return states;
}

std::vector<PieceHeader> page_pieces(const StateLayout& layout, int page, int tokens, bool with_drafter) {
  std::vector<PieceHeader> pieces;
  const int first = page * kPageTokens;
  for (const LayerState& state : layer_states(layout, with_drafter)) {
    if (!is_paged(state.kind)) continue;
    pieces.push_back(
        {state, static_cast<uint32_t>(first), static_cast<uint32_t>(std::min(kPageTokens, tokens - first))});
  }
  return pieces;
}

std::vector<PieceHeader> slot_pieces(const StateLayout& layout, int tokens, bool with_drafter) {
  std::vector<PieceHeader> pieces;
  for (const LayerState& state : layer_states(layout, with_drafter)) {
    if (is_paged(state.kind)) continue;
    int covered = tokens;
    if (state.kind == StateKind::kProjections) covered = std::min(tokens, kernels::kInputTaps - 1);
    if (state.kind == StateKind::kFilterInputs) covered = std::min(tokens, layer_of(layout, state.layer).taps - 1);
    pieces.push_back({state, static_cast<uint32_t>(tokens - covered), static_cast<uint32_t>(covered)});
  }
  return pieces;
}

size_t piece_bytes(const StateLayout& layout, const PieceHeader& piece) {
  const PieceShape shape = shape_of(layout, piece);
  return shape.blocks * shape.filled_rows * shape.parts * shape.run_bytes;
}

bool has_nan_code(const StateLayout& layout, const PieceHeader& piece, std::span<const std::byte> bytes) {
  if (piece.state.kind != StateKind::kFp8KeysAndValues) return false;
  const size_t codes = size_t{piece.tokens} * layout.head_size;
  for (size_t block = 0; block < bytes.size(); block += codes + piece.tokens) {
    for (const int nan : {0x7f, 0xff}) {
      if (std::memchr(bytes.data() + block, nan, codes) != nullptr) return true;
    }
  }
  return false;
}

std::string describe(const LayerState& state) {
  switch (state.kind) {
    case StateKind::kKeysAndValues:
      return fmt::format("the keys and values of layer {}", state.layer);
    case StateKind::kFp8KeysAndValues:
      return fmt::format("the FP8 keys and values of layer {}", state.layer);
    case StateKind::kProjections:
      return fmt::format("the projections of layer {}", state.layer);
    case StateKind::kFilterInputs:
      return fmt::format("the filter inputs of layer {}", state.layer);
    case StateKind::kModes:
      return fmt::format("the modes of layer {}", state.layer);
  }
  return fmt::format("the unknown state kind {} of layer {}", static_cast<int>(state.kind), state.layer);
}

StatePiece read_piece(const Cache& cache, const SequenceState& state, const PieceHeader& piece) {
  const Lease& room = lease_of(state, piece);
  StatePiece own = read_share(cache, room, piece);
  if (!is_split(cache, piece)) return own;
  const auto whole = std::make_shared<std::vector<std::byte>>(cache.mirror()->join(*room, piece, own.bytes));
  return {piece, *whole, whole};
}

void write_piece(const Cache& cache, const SequenceState& state, const PieceHeader& piece,
                 std::span<const std::byte> bytes) {
  const Lease& room = lease_of(state, piece);
  if (!is_split(cache, piece)) return write_share(cache, room, piece, bytes);
  write_share(cache, room, piece, cache.mirror()->deal(*room, piece, bytes));
}

StatePiece read_share(const Cache& cache, const Lease& room, const PieceHeader& piece) {
  const PieceShape shape = shape_of(cache.layout(), piece);
  const auto view = cache.backend().host_view(cache.view(layer_of(cache.layout(), piece.state.layer))[*room],
                                              shape.blocks * shape.block_stride);
  const size_t size = piece_bytes(cache.layout(), piece);
  if (is_full_page(piece)) {
    return {
        piece, {view.get(), size}, std::make_shared<std::pair<Lease, std::shared_ptr<const std::byte>>>(room, view)};
  }

  const auto wire = std::make_shared<std::vector<std::byte>>(size);
  for (size_t block = 0; block < shape.blocks; ++block) {
    const std::byte* home = view.get() + shape.offset + block * shape.block_stride;
    for_each_run(piece.state.kind, shape, block, [&](size_t in_block, size_t on_wire, size_t count) {
      std::memcpy(wire->data() + on_wire, home + in_block, count);
    });
  }
  return {piece, *wire, wire};
}

void write_share(const Cache& cache, const Lease& room, const PieceHeader& piece, std::span<const std::byte> bytes) {
  const PieceShape shape = shape_of(cache.layout(), piece);
  std::byte* const first = cache.view(layer_of(cache.layout(), piece.state.layer))[*room] + shape.offset;
  if (is_full_page(piece)) return cache.backend().upload(first, bytes);
  const kernels::Blocks blocks{shape.blocks, shape.block_stride};
  if (piece.state.kind == StateKind::kKeysAndValues) return cache.backend().upload(first, bytes, blocks);

  std::vector<std::byte> staged(shape.blocks * shape.block_bytes());  // rows that the sequence lacks stay zero
  for (size_t block = 0; block < shape.blocks; ++block) {
    for_each_run(piece.state.kind, shape, block, [&](size_t in_block, size_t on_wire, size_t count) {
      std::memcpy(staged.data() + block * shape.block_bytes() + in_block, bytes.data() + on_wire, count);
    });
  }
  cache.backend().upload(first, staged, blocks);
}

}  // namespace replisome::engine
