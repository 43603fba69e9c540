#include "kernels/cuda/attention/page_buffer.h"
#include "kernels/cuda/attention/queries.h"
#include "kernels/cuda/attention/softmax.h"
#include "kernels/cuda/launch.h"
#include "kernels/segments.h"

// Flash attention for spans of several rows. A warp has 32 queries, so each fragment of keys or values that it loads
// serves two mmas; their sums fill its registers, and the queries stay in shared memory. A page's values arrive while
// its scores are made, and the next page's keys while the values are mixed.
namespace replisome::kernels::cuda::paged {
namespace {

constexpr int kWarpRows = kPrefillRows / kWarps;
constexpr int kWarpTiles = kWarpRows / kMmaRows;

/// Calls `visit(tile, half, row of the batch)` for each of this lane's rows that exists.
template <class Visit>
__device__ __forceinline__ void for_rows_of_lane(const Queries& queries, const Visit& visit) {
#pragma unroll
  for (int i = 0; i < 2 * kWarpTiles; ++i) {
    const int row = warp_index() * kWarpRows + 8 * i + lane_group();
    if (row < queries.rows) visit(i / 2, i % 2, queries.first_row + row);
  }
}

template <int kHeadSize, bool kFp8>
struct PrefillShared {
  Tile<kPrefillRows, kHeadSize> queries;
  PageBuffer<kHeadSize, kFp8, 1> keys;
  PageBuffer<kHeadSize, kFp8, 1> values;
  Queries which;  // read again after each barrier, since no registers are left to hold it
};

template <int kHeadSize>
using PrefillSoftmax = Softmax<kWarpTiles, kHeadSize, kHeadSize>;

/// Segments end so seldom that what came before them can wait in global memory, which leaves the registers to the
/// pages.
template <int kHeadSize>
__device__ __forceinline__ Partial<kHeadSize>& earlier_segments(const PrefillLaunch& prefill, int row, int head) {
  return static_cast<Partial<kHeadSize>*>(prefill.partials)[static_cast<size_t>(row) * prefill.op.heads + head];
}

template <int kHeadSize>
__device__ __forceinline__ void merge_earlier(PrefillSoftmax<kHeadSize>& softmax, const PrefillLaunch& prefill,
                                              const Queries queries) {
  for_rows_of_lane(queries, [&](int tile, int half, int row) {
    const Partial<kHeadSize>& earlier = earlier_segments<kHeadSize>(prefill, row, queries.head);
    const Merger merger(earlier.top, softmax.top[tile][half], prefill.score_scale);
    softmax.top[tile][half] = merger.top();
    softmax.total[tile][half] = merger.sum(earlier.total, softmax.total[tile][half]);
#pragma unroll
    for (int j = 0; j < kHeadSize / 8; ++j) {
      const float2 pair = reinterpret_cast<const float2*>(earlier.mixed)[4 * j + lane_member()];
      float(&four)[4] = softmax.mixed[tile][j];
      four[2 * half] = merger.sum(pair.x, four[2 * half]);
      four[2 * half + 1] = merger.sum(pair.y, four[2 * half + 1]);
    }
  });
  __syncwarp();  // four lanes have read the top and total that one of them will replace
}

template <int kHeadSize>
__device__ __forceinline__ void write_outputs(const PrefillSoftmax<kHeadSize>& softmax, const AttentionOp& op,
                                              const Queries queries) {
  for_rows_of_lane(queries, [&](int tile, int half, int row) {
    write_output_row(output_of<kHeadSize>(op, row, queries.head), softmax.mixed[tile], half, softmax.total[tile][half]);
  });
}

/// Fetches what attend_page() expects to be on its way: a page's keys, and in FP8 its values too.
template <int kHeadSize, bool kFp8>
__device__ __forceinline__ void fetch_ahead(const AttentionOp& op, int page, int32_t page_number) {
  auto& shared = shared_memory<PrefillShared<kHeadSize, kFp8>>();
  const int tokens = shared.which.tokens - page * kPageTokens;
  if (tokens > 0) {
    const std::byte* const keys = keys_of<kHeadSize, kFp8>(op, page_number, shared.which.kv_head);
    shared.keys.fetch(page, keys, tokens);
    if constexpr (kFp8) shared.values.fetch(page, keys + kKeysToValues<kHeadSize, kFp8>, tokens);
  }
  commit_copies();
}

template <int kHeadSize, bool kFp8>
__device__ __forceinline__ void attend_page(PrefillSoftmax<kHeadSize>& softmax, const PrefillLaunch& prefill, int page,
                                            int32_t& page_number) {
  const AttentionOp& op = prefill.op;
  auto& shared = shared_memory<PrefillShared<kHeadSize, kFp8>>();
  const Queries& which = shared.which;
  const auto tokens_left = [&] { return which.tokens - page * kPageTokens; };

  wait_for_copies<0>();
  __syncthreads();
  if constexpr (!kFp8) {
    shared.values.fetch(page, keys_of<kHeadSize, kFp8>(op, page_number, which.kv_head) + kKeysToValues<kHeadSize, kFp8>,
                        tokens_left());
    commit_copies();
  }
  if (tokens_left() > kPageTokens) page_number = op.batch.pages[which.first_page + page + 1];
  if constexpr (kFp8) {  // both now, while no scores take up registers
    shared.keys.land(page, tokens_left());
    shared.values.land(page, tokens_left());
    __syncthreads();
    fetch_ahead<kHeadSize, kFp8>(op, page + 1, page_number);
  }
  PageScores<kWarpTiles> scores;
  score(scores, shared.queries, warp_index() * kWarpRows, shared.keys.tile(page), 0);

  if constexpr (!kFp8) {
    wait_for_copies<0>();
    __syncthreads();
    fetch_ahead<kHeadSize, kFp8>(op, page + 1, page_number);
  }
  const int visible = tokens_left() - which.rows + 1;  // to the block's first row
  if (visible < kPageTokens) hide_future(scores, visible + warp_index() * kWarpRows + lane_group(), 8);
  softmax.add_page(scores, shared.values.tile(page), 0, prefill.score_scale);
}

template <int kHeadSize, bool kFp8>
__global__ void __launch_bounds__(kThreads, 2) attend_tiles(const PrefillLaunch prefill) {
  const AttentionOp& op = prefill.op;
  const int head = head_of_block();
  if (head >= op.heads) return;
  auto& shared = shared_memory<PrefillShared<kHeadSize, kFp8>>();
  const Queries found = queries_of_block(op);
  if (threadIdx.x == 0) shared.which = found;
  __syncthreads();

  const Queries& which = shared.which;
  int32_t page_number = op.batch.pages[which.first_page];
  shared.queries.fetch(input_of<kHeadSize>(op, which.first_row, head),
                       static_cast<size_t>(op.heads + 2 * op.kv_heads) * kHeadSize, which.rows);
  fetch_ahead<kHeadSize, kFp8>(op, 0, page_number);

  PrefillSoftmax<kHeadSize> softmax;
  for (int page = 0;;) {
    const int pages = pages_for(which.tokens);
    const int end = prefill.deterministic ? min(end_of_segment(page), pages) : pages;
    softmax.clear();
    do {
      attend_page<kHeadSize, kFp8>(softmax, prefill, page, page_number);
    } while (++page < end);
    __syncwarp();  // so that `which` is read anew, not kept through the last page's products
    if (prefill.deterministic && page > end_of_segment(0)) merge_earlier(softmax, prefill, which);
    if (page == pages_for(which.tokens)) break;
    for_rows_of_lane(which, [&](int tile, int half, int row) {
      softmax.save(earlier_segments<kHeadSize>(prefill, row, which.head), tile, half, 0);
    });
  }
  write_outputs(softmax, op, which);
}

}  // namespace

void launch_prefill(const Context& context, const PrefillLaunch& prefill) {
  for_page_type(prefill.op, [&]<int kHeadSize, bool kFp8>() {
    launch<PrefillShared<kHeadSize, kFp8>>(context, "attention's prefill", attend_tiles<kHeadSize, kFp8>,
                                           blocks_of(prefill), kThreads, prefill);
  });
}

}  // namespace replisome::kernels::cuda::paged
