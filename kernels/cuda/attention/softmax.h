#pragma once

#include <cfloat>
#include <cmath>

#include "kernels/cuda/attention/launches.h"
#include "kernels/cuda/attention/tile.h"

// All of attention's arithmetic, for both kernels. A score or an output is summed in one order whichever warp makes it
// and whichever row of an mma it has, and a hidden key changes no bit.
//
// A warp has kTiles tiles of 16 queries. In [tile][j][i] a lane holds row lane_group() + 8 (i / 2) of that tile, and
// column 8 j + 2 lane_member() + i % 2; in [tile][half], row lane_group() + 8 half.
namespace replisome::kernels::cuda::paged {

template <int kTiles>
using PageScores = float[kTiles][kPageTokens / 8][4];

/// `scale` is score_scale(). One fma with top * scale would be shorter, but for huge scores the rounding of that
/// product alone overflows the power.
__device__ __forceinline__ float weight_of(float score, float top, float scale) {
  return exp2_fast((score - top) * scale);
}

/// Joins the sums over a query's earlier keys with those over later ones.
class Merger {
 public:
  __device__ __forceinline__ Merger(float earlier_top, float later_top, float scale)
      : top_(fmaxf(earlier_top, later_top)),
        earlier_(weight_of(earlier_top, top_, scale)),
        later_(weight_of(later_top, top_, scale)) {}

  __device__ __forceinline__ float top() const { return top_; }
  __device__ __forceinline__ float sum(float earlier, float later) const {
    return fmaf(earlier, earlier_, later * later_);
  }

 private:
  float top_;
  float earlier_;
  float later_;
};

/// Two outputs. Adding zero leaves one sign of zero, which hidden values could otherwise change.
__device__ __forceinline__ uint32_t output_pair(float first, float second, float total) {
  const float inverse = __fdividef(1.0F, total);
  return pack_bf16(fmaf(first, inverse, 0.0F), fmaf(second, inverse, 0.0F));
}

/// A lane's part of one row of a head's output: `half` of the mma's rows, from its sums for each 8 columns.
template <int kEighths>
__device__ __forceinline__ void write_output_row(Bf16* row, const float (&mixed)[kEighths][4], int half, float total) {
  auto* const pairs = reinterpret_cast<uint32_t*>(row) + lane_member();
#pragma unroll
  for (int j = 0; j < kEighths; ++j) pairs[4 * j] = output_pair(mixed[j][2 * half], mixed[j][2 * half + 1], total);
}

/// The products of queries from `first_query` with 8 kEighths keys from `first_key`.
template <int kTiles, int kEighths, int kQueries, int kHeadSize>
__device__ __forceinline__ void score(float (&scores)[kTiles][kEighths][4], const Tile<kQueries, kHeadSize>& queries,
                                      int first_query, const PageTile<kHeadSize>& keys, int first_key) {
#pragma unroll
  for (int i = 0; i < kTiles * kEighths * 4; ++i) scores[i / 4 / kEighths][i / 4 % kEighths][i % 4] = 0;
#pragma unroll
  for (int column = 0; column < kHeadSize; column += 16) {
    uint32_t left[kTiles][4];
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) queries.load_left(left[tile], first_query + tile * kMmaRows, column);
#pragma unroll
    for (int j = 0; j < kEighths; j += 2) {
      uint32_t right[4];
      keys.load_right_transposed(right, first_key + 8 * j, column);
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        multiply_add(scores[tile][j], left[tile], right[0], right[1]);
        multiply_add(scores[tile][j + 1], left[tile], right[2], right[3]);
      }
    }
  }
}

/// The lane's first row keeps its first `visible` keys, and each of its later rows `more` than the one before.
template <int kTiles, int kEighths>
__device__ __forceinline__ void hide_future(float (&scores)[kTiles][kEighths][4], int visible, int more) {
  const int of_lane = visible - 2 * lane_member();
#pragma unroll
  for (int tile = 0; tile < kTiles; ++tile) {
#pragma unroll
    for (int j = 0; j < kEighths; ++j) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (8 * j + i % 2 - (2 * tile + i / 2) * more >= of_lane) scores[tile][j][i] = -INFINITY;
      }
    }
  }
}

/// A warp's running softmax, with kColumns columns of its queries' outputs. A NaN among the scores passes the maxima,
/// but its weight makes every sum of its row NaN.
template <int kTiles, int kColumns, int kHeadSize>
struct Softmax {
  float top[kTiles][2];
  float total[kTiles][2];
  float mixed[kTiles][kColumns / 8][4];

  __device__ __forceinline__ void clear() {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      top[tile][0] = top[tile][1] = -FLT_MAX;  // finite, so that a hidden key's distance from it is no NaN
      total[tile][0] = total[tile][1] = 0;
#pragma unroll
      for (int i = 0; i < kColumns / 2; ++i) mixed[tile][i / 4][i % 4] = 0;
    }
  }

  __device__ __forceinline__ void add_page(const PageScores<kTiles>& scores, const PageTile<kHeadSize>& values,
                                           int first_column, float scale) {
    raise_tops(scores, scale);
    uint32_t weights[kPageTokens / 16][kTiles][4];
#pragma unroll
    for (int j = 0; j < kPageTokens / 8; ++j) {
#pragma unroll
      for (int i = 0; i < 2 * kTiles; ++i) {
        const int tile = i / 2;
        const int half = i % 2;
        weights[j / 2][tile][j % 2 * 2 + half] =
            pack_bf16(weight_of(scores[tile][j][2 * half], top[tile][half], scale),
                      weight_of(scores[tile][j][2 * half + 1], top[tile][half], scale));
      }
    }
#pragma unroll
    for (int key = 0; key < kPageTokens; key += 16) {
#pragma unroll
      for (int j = 0; j < kColumns / 8; j += 2) {
        uint32_t right[4];
        values.load_right(right, key, first_column + 8 * j);
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
          multiply_add(mixed[tile][j], weights[key / 16][tile], right[0], right[1]);
          multiply_add(mixed[tile][j + 1], weights[key / 16][tile], right[2], right[3]);
        }
      }
    }
    // A product with ones sums the weights as they were rounded, and across the lanes.
    constexpr uint32_t kOnes = 0x3f803f80;
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      float sums[4] = {};
#pragma unroll
      for (int key = 0; key < kPageTokens; key += 16) multiply_add(sums, weights[key / 16][tile], kOnes, kOnes);
      total[tile][0] += sums[0];
      total[tile][1] += sums[2];
    }
  }

  /// Writes this lane's part of one of its rows.
  __device__ __forceinline__ void save(Partial<kHeadSize>& partial, int tile, int half, int first_column) const {
    auto* const pairs = reinterpret_cast<float2*>(partial.mixed + first_column) + lane_member();
#pragma unroll
    for (int j = 0; j < kColumns / 8; ++j) {
      pairs[4 * j] = make_float2(mixed[tile][j][2 * half], mixed[tile][j][2 * half + 1]);
    }
    if (first_column == 0 && lane_member() == 0) {
      partial.top = top[tile][half];
      partial.total = total[tile][half];
    }
  }

 private:
  __device__ __forceinline__ void raise_tops(const PageScores<kTiles>& scores, float scale) {
    float raised[kTiles][2];
    bool any = false;
#pragma unroll
    for (int i = 0; i < 2 * kTiles; ++i) {
      const int tile = i / 2;
      const int half = i % 2;
      float greatest = top[tile][half];
#pragma unroll
      for (int j = 0; j < kPageTokens / 8; ++j) {
        greatest = fmaxf(greatest, fmaxf(scores[tile][j][2 * half], scores[tile][j][2 * half + 1]));
      }
      raised[tile][half] = max_across<4>(greatest);
      any |= raised[tile][half] != top[tile][half];
    }
    // Far into a sequence few pages raise any top. A row whose own stays is multiplied by exactly 1.
    if (!__any_sync(kAllLanes, any)) return;
#pragma unroll
    for (int i = 0; i < 2 * kTiles; ++i) {
      const int tile = i / 2;
      const int half = i % 2;
      const float shrink = weight_of(top[tile][half], raised[tile][half], scale);
      top[tile][half] = raised[tile][half];
      total[tile][half] *= shrink;
#pragma unroll
      for (int j = 0; j < kColumns / 4; ++j) mixed[tile][j / 2][2 * half + j % 2] *= shrink;
    }
  }
};

}  // namespace replisome::kernels::cuda::paged
