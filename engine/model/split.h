#pragma once

#include <vector>

#include "engine/checkpoint/fused_matrices.h"
#include "engine/model/blueprint.h"

// How a model is divided among ranks.
namespace replisome::engine {

struct Range {
  int first = 0;
  int count = 0;
};

/// What one rank holds of each block. Ranks' ranges follow one another, but several may have the same KV head.
struct Share {
  Range channels;  // of Hyena, in whole strips
  Range heads;
  Range kv_heads;
  Range mlp;         // of its padded width, in whole blocks of the narrow formats
  Range vocabulary;  // of its padded size, for the output head
  Range embedding;   // columns
};

struct Split {
  std::vector<Share> shares;
  int rank = 0;

  int ranks() const { return static_cast<int>(shares.size()); }
  const Share& own() const { return shares[rank]; }
  int widest(Range Share::*kind) const;
};

/// Later ranks take what does not divide evenly, since rank 0 also schedules and drafts. Throws InputError if a rank
/// would get nothing.
Split split_of(const Blueprint& blueprint, int ranks = 1, int rank = 0);

/// A share of a matrix: these runs of its rows, back to back, and of each these inputs.
struct Cut {
  std::vector<Range> rows;
  Range inputs;

  int row_count() const;
};

Cut cut_of(const Blueprint& blueprint, const Share& share, int block, MatrixRole role);

StateLayout state_layout(const Blueprint& blueprint, const Share& share, kernels::ElementType type, bool fp8_pages);

}  // namespace replisome::engine
