#include "kernels/cuda/attention/fp8_token.h"
#include "kernels/cuda/attention/page_buffer.h"
#include "kernels/cuda/attention/rotation.h"
#include "kernels/cuda/attention/shares.h"
#include "kernels/cuda/attention/softmax.h"

// Attention for spans of one row or a few, bound by the reading of their pages. The rows of an mma are a team's
// queries. Each warp scores a quarter of a page's keys and, with all of the scores, mixes a quarter of the values'
// columns. Meanwhile the next three halves of pages are on their way. The last block to finish its part of a read
// merges the pieces.
namespace replisome::kernels::cuda::paged {
namespace {

template <int kHeadSize, bool kFp8>
struct DecodeShared {
  PageBuffer<kHeadSize, kFp8, 2> keys;
  PageBuffer<kHeadSize, kFp8, 2> values;
  Tile<kMmaRows, kHeadSize> queries;
  float4 scores[kPageTokens / 8][kWarpLanes];
};

template <int kHeadSize, bool kFp8>
class Reader {
 public:
  __device__ __forceinline__ Reader(const DecodeLaunch& decode, const Stretch& stretch)
      : decode_(decode), op_(decode.op), stretch_(stretch), span_(op_.batch.spans[stretch.sequence]) {
    const int teams = teams_of_group(op_, span_.rows);
    group_ = op_.heads / op_.kv_heads;
    kv_head_ = stretch.team / teams;
    first_query_ = stretch.team % teams * kMmaRows;
    queries_ = min(span_.rows * group_ - first_query_, kMmaRows);
  }

  /// `frequency` is that of this thread's pair().
  __device__ __forceinline__ void run(float frequency) const {
    const std::byte* const first = keys_at(stretch_.first_page);
    const std::byte* const second = keys_at(stretch_.first_page + 1);
    const Rotation rotation = rotation_at(span_.position, op_.position_scale, frequency);
    if (rotates() && stretch_.end_page == stretch_.pages) store_token(rotation);
    fetch_keys(stretch_.first_page, first);
    fetch_values(stretch_.first_page, first);
    fetch_keys(stretch_.first_page + 1, second);
    load_queries(rotation);
    attend(second);
    if (is_last_to_arrive()) merge_pieces();
  }

  __device__ __forceinline__ static int pair() { return static_cast<int>(threadIdx.x % kPairs); }

 private:
  static constexpr int kPairs = kHeadSize / 2;
  static constexpr int kQueryThreads = kThreads / kMmaRows;
  static constexpr int kWarpKeys = kPageTokens / kWarps;
  static constexpr int kWarpColumns = kHeadSize / kWarps;

  __device__ __forceinline__ static DecodeShared<kHeadSize, kFp8>& shared() {
    return shared_memory<DecodeShared<kHeadSize, kFp8>>();
  }
  __device__ __forceinline__ Partial<kHeadSize>& partial(int piece, int query) const {
    const size_t index = static_cast<size_t>(stretch_.first_piece + piece) * decode_.team_queries + query;
    return static_cast<Partial<kHeadSize>*>(decode_.partials)[index];
  }
  __device__ __forceinline__ bool rotates() const { return decode_.window == 1; }
  /// Within the span, of one of the team's queries.
  __device__ __forceinline__ int row_of(int query) const { return rotates() ? 0 : (first_query_ + query) / group_; }
  __device__ __forceinline__ int head_of(int query) const {
    return (kv_head_ - row_of(query)) * group_ + first_query_ + query;
  }
  /// That the span's last row sees.
  __device__ __forceinline__ int tokens_from(int page) const {
    return span_.position + span_.rows - page * kPageTokens;
  }
  /// Past the read's end, those of its last page.
  __device__ __forceinline__ std::byte* keys_at(int page) const {
    return keys_of<kHeadSize, kFp8>(op_, op_.batch.pages[span_.first_page + min(page, stretch_.pages - 1)], kv_head_);
  }

  // Past the stretch's end these commit empty groups, so that the waits count alike.
  __device__ __forceinline__ void fetch_keys(int page, const std::byte* keys) const {
    if (page < stretch_.end_page) shared().keys.fetch(page, keys, tokens_from(page));
    commit_copies();
  }
  __device__ __forceinline__ void fetch_values(int page, const std::byte* keys) const {
    if (page < stretch_.end_page) {
      shared().values.fetch(page, keys + kKeysToValues<kHeadSize, kFp8>, tokens_from(page));
    }
    commit_copies();
  }

  /// Done by the block that will read the last page. If a KV head has several teams, each writes the same bytes.
  __device__ __forceinline__ void store_token(const Rotation& rotation) const {
    const int token = span_.position % kPageTokens;
    if constexpr (kFp8) {
      if (warp_index() < 2) {
        store_fp8_token<kHeadSize>(
            op_, span_.first_row, kv_head_, warp_index() == 1, op_.batch.pages[span_.first_page + stretch_.pages - 1],
            token, [&](int pair) { return rotation_at(span_.position, op_.position_scale, op_.frequencies[pair]); });
      }
    } else if (threadIdx.x < 2 * kPairs) {
      const bool is_value = threadIdx.x >= kPairs;
      const Bf16* from = input_of<kHeadSize>(op_, span_.first_row, op_.heads + is_value * op_.kv_heads + kv_head_);
      Bf16* to = token_in<kHeadSize>(keys_at(stretch_.pages - 1), is_value * kPageTokens + token);
      float first = widen(from[pair()]);
      float second = widen(from[kPairs + pair()]);
      if (!is_value) rotation.apply(first, second);
      to[pair()] = narrow(first);
      to[kPairs + pair()] = narrow(second);
    }
    __syncthreads();
  }

  /// Spare rows of the mma repeat the last query, and are never saved.
  __device__ __forceinline__ void load_queries(const Rotation& rotation) const {
    const auto input = [&](int query) {
      query = min(query, queries_ - 1);
      return input_of<kHeadSize>(op_, span_.first_row + row_of(query), head_of(query));
    };
    if (!rotates()) {
      const int query = static_cast<int>(threadIdx.x / kQueryThreads);
      const Bf16* from = input(query);
#pragma unroll
      for (int done = 0; done < kHeadSize; done += kQueryThreads * kRun) {
        const int column = done + static_cast<int>(threadIdx.x % kQueryThreads * kRun);
        store_run(&shared().queries.at(query, column), load_run(from + column));
      }
      return;
    }
#pragma unroll
    for (int done = 0; done < kMmaRows; done += kThreads / kPairs) {
      const int query = done + static_cast<int>(threadIdx.x / kPairs);
      float first = widen(input(query)[pair()]);
      float second = widen(input(query)[kPairs + pair()]);
      rotation.apply(first, second);
      shared().queries.at(query, pair()) = narrow(first);
      shared().queries.at(query, kPairs + pair()) = narrow(second);
    }
  }

  /// `next` is the keys of the stretch's second page.
  __device__ __forceinline__ void attend(const std::byte* next) const {
    int piece = stretch_.own_piece;
    for (int page = stretch_.first_page; page < stretch_.end_page; ++piece) {
      const int end = decode_.deterministic ? min(end_of_segment(page), stretch_.end_page) : stretch_.end_page;
      Softmax<1, kWarpColumns, kHeadSize> softmax;
      softmax.clear();
      for (; page < end; ++page) {
        const std::byte* const after_next = keys_at(page + 2);
        wait_for_copies<2>();
        shared().keys.land(page, tokens_from(page));
        __syncthreads();
        fetch_values(page + 1, next);
        publish_scores(page);

        wait_for_copies<2>();
        shared().values.land(page, tokens_from(page));
        __syncthreads();
        fetch_keys(page + 2, after_next);
        PageScores<1> scores;
        collect_scores(scores);
        const int visible = tokens_from(page) - span_.rows + 1;  // to the span's first row
        if (visible < kPageTokens) {
          const int row = row_of(lane_group());
          hide_future(scores, visible + row, row_of(lane_group() + 8) - row);
        }
        softmax.add_page(scores, shared().values.tile(page), warp_index() * kWarpColumns, decode_.score_scale);
        next = after_next;
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int query = lane_group() + 8 * half;
        if (query < queries_) softmax.save(partial(piece, query), 0, half, warp_index() * kWarpColumns);
      }
    }
  }

  __device__ __forceinline__ static void publish_scores(int page) {
    float scores[1][kWarpKeys / 8][4];
    score(scores, shared().queries, 0, shared().keys.tile(page), warp_index() * kWarpKeys);
#pragma unroll
    for (int j = 0; j < kWarpKeys / 8; ++j) {
      const float(&four)[4] = scores[0][j];
      shared().scores[warp_index() * kWarpKeys / 8 + j][lane_index()] = make_float4(four[0], four[1], four[2], four[3]);
    }
  }

  __device__ __forceinline__ static void collect_scores(PageScores<1>& scores) {
#pragma unroll
    for (int j = 0; j < kPageTokens / 8; ++j) {
      const float4 four = shared().scores[j][lane_index()];
      scores[0][j][0] = four.x;
      scores[0][j][1] = four.y;
      scores[0][j][2] = four.z;
      scores[0][j][3] = four.w;
    }
  }

  /// If so, every piece of the read can be seen. Its barriers also free the shared memory for the next stretch.
  __device__ __forceinline__ bool is_last_to_arrive() const {
    __threadfence();
    __syncthreads();
    bool last = false;
    if (threadIdx.x == 0) {
      int32_t* const arrived = decode_.arrivals + stretch_.sequence * decode_.teams + stretch_.team;
      const int own = stretch_.end_page - stretch_.first_page;
      last = atomicAdd(arrived, own) + own == stretch_.pages;
      if (last) {
        *arrived = 0;
        __threadfence();
      }
    }
    return __syncthreads_or(last) != 0;
  }

  /// In order, a thread for four columns. The loads pass the first-level cache, which other blocks' stores do not
  /// reach.
  __device__ __forceinline__ void merge_pieces() const {
    constexpr int kHeadThreads = kHeadSize / 4;
    constexpr int kPiecesAtOnce = 12;  // loaded before the first is used
    const int column = static_cast<int>(threadIdx.x % kHeadThreads * 4);
    for (int query = static_cast<int>(threadIdx.x / kHeadThreads); query < queries_; query += kThreads / kHeadThreads) {
      float top = -FLT_MAX;
      float total = 0;
      float4 mixed = make_float4(0, 0, 0, 0);
      for (int first = 0; first < stretch_.pieces; first += kPiecesAtOnce) {
        float tops[kPiecesAtOnce];
        float totals[kPiecesAtOnce];
        float4 mixes[kPiecesAtOnce];
#pragma unroll
        for (int i = 0; i < kPiecesAtOnce; ++i) {
          const Partial<kHeadSize>& piece = partial(min(first + i, stretch_.pieces - 1), query);
          tops[i] = __ldcg(&piece.top);
          totals[i] = __ldcg(&piece.total);
          mixes[i] = __ldcg(reinterpret_cast<const float4*>(piece.mixed + column));
        }
#pragma unroll
        for (int i = 0; i < kPiecesAtOnce; ++i) {
          // A repeat of the last piece gets no weight. Skipping it would let the compiler put off the loads.
          const Merger merger(top, first + i < stretch_.pieces ? tops[i] : -INFINITY, decode_.score_scale);
          top = merger.top();
          total = merger.sum(total, totals[i]);
          mixed = make_float4(merger.sum(mixed.x, mixes[i].x), merger.sum(mixed.y, mixes[i].y),
                              merger.sum(mixed.z, mixes[i].z), merger.sum(mixed.w, mixes[i].w));
        }
      }
      *reinterpret_cast<uint2*>(output_of<kHeadSize>(op_, span_.first_row + row_of(query), head_of(query)) + column) =
          make_uint2(output_pair(mixed.x, mixed.y, total), output_pair(mixed.z, mixed.w, total));
    }
  }

  const DecodeLaunch& decode_;
  const AttentionOp& op_;
  const Stretch& stretch_;
  Span span_;
  int group_;
  int kv_head_;
  int first_query_;
  int queries_;
};

/// From the last block down, as those are the ones that may have no share.
template <int kHeadSize>
__device__ __forceinline__ void zero_padding_rows(const AttentionOp& op) {
  const int blocks = static_cast<int>(gridDim.x);
  for (int sequence = blocks - 1 - static_cast<int>(blockIdx.x); sequence < op.batch.sequences; sequence += blocks) {
    const Span span = op.batch.spans[sequence];
    if (span.rows != 0) continue;
    for (int column = static_cast<int>(threadIdx.x) * kRun; column < op.heads * kHeadSize; column += kThreads * kRun) {
      store_run(output_of<kHeadSize>(op, span.first_row, 0) + column, make_uint4(0, 0, 0, 0));
    }
  }
}

template <int kHeadSize, bool kFp8>
__global__ void __launch_bounds__(kThreads, 3) attend_few_rows(const DecodeLaunch decode) {
  let_next_kernel_start();
  const float frequency = decode.op.frequencies[Reader<kHeadSize, kFp8>::pair()];
  wait_for_earlier_kernels();
  Share share(decode);
  for (Stretch stretch{}; share.next(decode, stretch);) {
    if (stretch.first_page < stretch.end_page) Reader<kHeadSize, kFp8>(decode, stretch).run(frequency);
  }
  if (decode.op.batch.decoding()) zero_padding_rows<kHeadSize>(decode.op);
}

}  // namespace

void launch_decode(const Context& context, const DecodeLaunch& decode) {
  for_page_type(decode.op, [&]<int kHeadSize, bool kFp8>() {
    launch<DecodeShared<kHeadSize, kFp8>>(context, "attention's decode", attend_few_rows<kHeadSize, kFp8>,
                                          dim3(decode.blocks), kThreads, decode, {.early = true});
  });
}

}  // namespace replisome::kernels::cuda::paged
