// Flash attention for spans of several rows on sm_90, two pages at a time.
//
// Each fetching warp has a job of its own: the keys or the values, of the even or the odd pages. The two multiplying
// warpgroups have 64 queries each, and take turns at the tensor cores. In its turn one starts the next scores and the
// mixing of the last values, so that its softmax runs beside that mixing and the other's products.
#include "kernels/cuda/attention/page_buffer.h"
#include "kernels/cuda/attention/queries.h"
#include "kernels/cuda/attention/softmax.h"
#include "kernels/cuda/sm90/slab.h"

namespace replisome::kernels::cuda::paged {
namespace {

constexpr int kTurnTokens = 2 * kPageTokens;
constexpr int kPageStages = 2;
static_assert(kTurnTokens == kPrefillRows && kPrefillRows == 2 * sm90::kGroupRows);

/// 128 queries, keys or values.
template <int kHeadSize>
using Slabs = sm90::Slab<kTurnTokens>[kHeadSize / sm90::kLineValues];

template <int kHeadSize, bool kFp8>
struct GroupsShared {
  Slabs<kHeadSize> queries;
  Slabs<kHeadSize> stages[2][kPageStages];  // keys, values
  std::conditional_t<kFp8, PageCodes<kHeadSize>, char> codes[sm90::kGroupWarps];
  sm90::Ring<kPageStages> rings[2];
  sm90::Barrier queries_written;
  sm90::Barrier turns[2];
};

template <int kHeadSize>
__device__ __forceinline__ uint4& run_of(Slabs<kHeadSize>& slabs, int line, int run) {
  return slabs[run / sm90::kLineRuns].run(line, run % sm90::kLineRuns);
}

/// By a warp: kLines lines from `first_line` on, of which all but the first `rows` become zeros.
template <int kHeadSize, int kLines>
__device__ __forceinline__ void copy_rows(Slabs<kHeadSize>& slabs, int first_line, const Bf16* from, size_t row_stride,
                                          int rows) {
  constexpr int kRuns = kHeadSize / kRun;
  const int own_line = lane_index() / kRuns;
  const int run = lane_index() % kRuns;
  from += own_line * row_stride + run * kRun;
#pragma unroll 2
  for (int eight = 0; eight < kLines; eight += 8, from += 8 * row_stride) {
#pragma unroll
    for (int line = 0; line < 8; line += kWarpLanes / kRuns) {
      copy_async(&run_of<kHeadSize>(slabs, own_line + line, run) + (first_line + eight) * sm90::kLineRuns,
                 from + line * row_stride, own_line + line < rows - eight);
    }
  }
  commit_copies();
  wait_for_copies<0>();
}

template <int kHeadSize, bool kFp8>
__device__ __forceinline__ void fetch_pages(const AttentionOp& op, const Queries& which, int warp) {
  auto& shared = shared_memory<GroupsShared<kHeadSize, kFp8>>();
  constexpr int kOwnQueries = kPrefillRows / sm90::kGroupWarps;
  copy_rows<kHeadSize, kOwnQueries>(
      shared.queries, warp * kOwnQueries, input_of<kHeadSize>(op, which.first_row + warp * kOwnQueries, which.head),
      static_cast<size_t>(op.heads + 2 * op.kv_heads) * kHeadSize, which.rows - warp * kOwnQueries);
  sm90::publish_shared();
  sm90::arrive(shared.queries_written);

  const int kind = warp / 2;
  const int first_line = warp % 2 * kPageTokens;
  const auto block_of = [&](int turn) {
    const int page = min(2 * turn + warp % 2, pages_for(which.tokens) - 1);
    return keys_of<kHeadSize, kFp8>(op, op.batch.pages[which.first_page + page], which.kv_head) +
           kind * kKeysToValues<kHeadSize, kFp8>;
  };
#pragma unroll 1
  for (int turn = 0; turn * kTurnTokens < which.tokens; ++turn) {
    const int tokens = which.tokens - turn * kTurnTokens - first_line;
    const std::byte* const block = block_of(turn);
    Slabs<kHeadSize>& slabs = shared.stages[kind][turn % kPageStages];
    if constexpr (kFp8) {
      PageCodes<kHeadSize>& codes = shared.codes[warp];
#pragma unroll 4
      for (int run = lane_index(); run < static_cast<int>(sizeof(codes) / sizeof(uint4)); run += kWarpLanes) {
        copy_async(reinterpret_cast<uint4*>(&codes) + run, reinterpret_cast<const uint4*>(block) + run);
      }
      commit_copies();
      wait_for_copies<0>();
      __syncwarp();
      shared.rings[kind].wait_to_write(turn);
#pragma unroll 2
      for (int run = lane_index(); run < kPageTokens * kHeadSize / 16; run += kWarpLanes) {
        codes.widen(run, tokens, [&](int token, int column) {
          return &run_of<kHeadSize>(slabs, first_line + token, column / kRun);
        });
      }
    } else {
      shared.rings[kind].wait_to_write(turn);
      copy_rows<kHeadSize, kPageTokens>(slabs, first_line, reinterpret_cast<const Bf16*>(block), kHeadSize, tokens);
    }
    sm90::publish_shared();
    sm90::arrive(shared.rings[kind].written(turn));
  }
}

/// A warp's 16 queries, laid out as in softmax.h.
template <int kHeadSize, bool kFp8>
class WarpAttention {
 public:
  __device__ __forceinline__ WarpAttention(const Queries& which, int warp, float scale)
      : which_(which), group_(warp / sm90::kGroupWarps), row_(warp * sm90::kWarpRows + lane_group()), scale_(scale) {}

  __device__ __forceinline__ void attend() {
    auto& shared = this->shared();
    const int turns = divide_up(which_.tokens, kTurnTokens);
    sm90::wait_for_phase(shared.queries_written, 0);
    wait_for_turn(0);
    start_scores(0);
    pass_turn();
    sm90::wait_for_products<0>();
    weigh_scores(0);
    wait_for_turn(1);
    round_weights();
#pragma unroll 1
    for (int turn = 1; turn < turns; ++turn) {
      start_scores(turn);
      start_mixing(turn - 1);
      pass_turn();
      sm90::wait_for_products<1>();
      weigh_scores(turn);
      wait_for_turn(turn + 1);  // here, since its loop keeps the assembler from moving the next wait before the softmax
      finish_mixing(turn - 1);
      round_weights();
      shrink_mixed();
    }
    start_mixing(turns - 1);
    pass_turn();
    finish_mixing(turns - 1);
  }

  __device__ __forceinline__ void write(const AttentionOp& op) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float total = sum_across<4>(totals_[half]);
      if (row_ + 8 * half >= which_.rows) continue;
      write_output_row(output_of<kHeadSize>(op, which_.first_row + row_ + 8 * half, which_.head), mixed_, half, total);
    }
  }

 private:
  static constexpr int kEighths = kTurnTokens / 8;

  static __device__ __forceinline__ auto& shared() { return shared_memory<GroupsShared<kHeadSize, kFp8>>(); }

  __device__ __forceinline__ void wait_for_turn(int turn) const {
    sm90::wait_for_phase(shared().turns[group_], turn - 1 + group_);
  }
  __device__ __forceinline__ void pass_turn() const { sm90::arrive(shared().turns[1 - group_]); }

  __device__ __forceinline__ void start_scores(unsigned turn) {
    const Slabs<kHeadSize>& keys = shared().stages[0][turn % kPageStages];
    shared().rings[0].wait_to_read(turn);
    sm90::begin_products();
#pragma unroll
    for (int step = 0; step < kHeadSize / 16; ++step) {
      const int slab = step / sm90::kLineSteps;
      sm90::start_product(scores_[0],
                          shared().queries[slab].operand(group_ * sm90::kGroupRows, step % sm90::kLineSteps),
                          keys[slab].operand(0, step % sm90::kLineSteps), step > 0);
    }
    sm90::commit_products();
  }

  /// Replaces the scores by their weights, under the new tops.
  __device__ __forceinline__ void weigh_scores(int turn) {
    sm90::pin(scores_[0]);
    sm90::arrive(shared().rings[0].read(turn));
    const int visible = which_.tokens - which_.rows + 1 - turn * kTurnTokens;  // to the block's first row
    if (visible < kTurnTokens) hide_future(scores_, visible + row_, 8);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float greatest[2] = {tops_[half], tops_[half]};
#pragma unroll
      for (int i = 0; i < 2 * kEighths; ++i)
        greatest[i % 2] = fmaxf(greatest[i % 2], scores_[0][i / 2][2 * half + i % 2]);
      const float top = max_across<4>(fmaxf(greatest[0], greatest[1]));
      shrinks_[half] = weight_of(tops_[half], top, scale_);
      tops_[half] = top;
      totals_[half] *= shrinks_[half];
    }
#pragma unroll
    for (int i = 0; i < 4 * kEighths; ++i) {
      float& score = scores_[0][i / 4][i % 4];
      score = weight_of(score, tops_[i % 4 / 2], scale_);
      totals_[i % 4 / 2] += score;
    }
    sm90::pin(scores_[0]);
  }

  __device__ __forceinline__ void round_weights() {
#pragma unroll
    for (int i = 0; i < 2 * kEighths; ++i) {
      weights_[i / 4][i % 4] = pack_bf16(scores_[0][i / 2][i % 2 * 2], scores_[0][i / 2][i % 2 * 2 + 1]);
    }
  }

  /// Far into a sequence few turns raise any top.
  __device__ __forceinline__ void shrink_mixed() {
    if (!__any_sync(kAllLanes, shrinks_[0] != 1 || shrinks_[1] != 1)) return;
#pragma unroll
    for (int i = 0; i < kHeadSize / 2; ++i) mixed_[i / 4][i % 4] *= shrinks_[i % 4 / 2];
  }

  __device__ __forceinline__ void start_mixing(unsigned turn) {
    const Slabs<kHeadSize>& values = shared().stages[1][turn % kPageStages];
    shared().rings[1].wait_to_read(turn);
    sm90::pin(mixed_);
    sm90::begin_products();
#pragma unroll
    for (int step = 0; step < kTurnTokens / 16; ++step) {
      sm90::start_mixing(mixed_, weights_[step], values[0].operand(16 * step, 0));
    }
    sm90::commit_products();
  }

  __device__ __forceinline__ void finish_mixing(unsigned turn) {
    sm90::wait_for_products<0>();
    sm90::pin(mixed_);
    sm90::arrive(shared().rings[1].read(turn));
  }

  const Queries& which_;
  int group_;
  int row_;  // the first of this lane's two, in the block
  float scale_;
  float scores_[1][kEighths][4] = {};
  uint32_t weights_[kTurnTokens / 16][4];
  float mixed_[kHeadSize / 8][4] = {};
  float tops_[2] = {-FLT_MAX, -FLT_MAX};  // finite, so that a hidden key's distance from them is no NaN
  float totals_[2] = {};                  // of this lane's columns
  float shrinks_[2];
};

template <int kHeadSize, bool kFp8>
__global__ void __launch_bounds__(sm90::kBlockThreads, 1) attend_in_groups(const PrefillLaunch prefill) {
  if (head_of_block() >= prefill.op.heads) return;
  auto& shared = shared_memory<GroupsShared<kHeadSize, kFp8>>();
  if (threadIdx.x == 0) {
    sm90::start_barrier(shared.queries_written, sm90::kGroupWarps);
    for (auto& ring : shared.rings) ring.start(2, sm90::kMultiplyingWarps);
    for (sm90::Barrier& turn : shared.turns) sm90::start_barrier(turn, sm90::kGroupWarps);
  }
  const Queries which = queries_of_block(prefill.op);
  __syncthreads();
  const int warp = sm90::uniform_warp_index();
  if (warp < sm90::kGroupWarps) {
    sm90::lower_registers<sm90::kFetchingRegisters>();
    fetch_pages<kHeadSize, kFp8>(prefill.op, which, warp);
  } else {
    sm90::raise_registers<sm90::kMultiplyingRegisters>();
    WarpAttention<kHeadSize, kFp8> attention(which, warp - sm90::kGroupWarps, prefill.score_scale);
    attention.attend();
    attention.write(prefill.op);
  }
}

}  // namespace

void launch_prefill_by_groups(const Context& context, const PrefillLaunch& prefill) {
  for_page_type(prefill.op, [&]<int kHeadSize, bool kFp8>() {
    launch<GroupsShared<kHeadSize, kFp8>, kMostSharedBytesOfSm90>(context, "attention's prefill by warpgroups",
                                                                  attend_in_groups<kHeadSize, kFp8>, blocks_of(prefill),
                                                                  sm90::kBlockThreads, prefill);
  });
}

}  // namespace replisome::kernels::cuda::paged
