#pragma once

#include <new>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/simd/packed_page.h"
#include "kernels/cpu/simd/tile.h"

// Attention with a running softmax, a page at a time. Pages are aligned to absolute positions and a masked key adds an
// exact zero, so a query's bits do not depend on which others are computed with it.
namespace replisome::kernels::cpu::simd {

template <class S, Operands kOperands>
class Attention {
 public:
  /// Leaves the arrays undefined: run() writes each before it reads it.
  explicit Attention(const AttendQueries& task) : task_(task), count_(task.rows * task.heads) {}

  void run() {
    clear();
    const int end = task_.position + task_.rows;
    for (int page = task_.first_page; page < task_.end_page; ++page) {
      const int start = page * kPageTokens;
      const int next = start + kPageTokens < end ? page + 1 : page;
      page_.pack(task_, task_.pages[task_.page_numbers[page]], smaller(kPageTokens, end - start),
                 task_.pages[task_.page_numbers[next]]);
      for (int q = larger(0, start - task_.position) * task_.heads; q < count_; q += kRows) {
        attend_page(q, smaller(kRows, count_ - q), task_.position + 1 - start);
      }
    }
    for (int q = 0; q < count_; ++q) task_.partials[q].total = sum_of_lanes<S>(totals_[q])[0];
  }

 private:
  using F = Floats<S>;
  using Page = PackedPage<S, std::conditional_t<kOperands == Operands::kFloats, float, Bf16>>;
  static constexpr int kPerWord = Page::kPerWord;
  static constexpr int kRows = S::kAttentionRows;
  static constexpr int kColumns = S::kAttentionVectors * S::kLanes;
  static constexpr int kPageVectors = kPageTokens / S::kLanes;

  void clear() {
    for (int q = 0; q < count_; ++q) {
      const float* query = task_.queries + q / task_.heads * task_.row_stride + q % task_.heads * task_.head_size;
      for (int d = 0; d < task_.head_size; d += S::kLanes) {
        store_row(queries_[q], d, load_floats<S>(query + d));
        store(&task_.partials[q].mixed[d], F{});
      }
      task_.partials[q].top = -__builtin_inff();
      totals_[q] = F{};
    }
  }

  /// For `rows` queries from q on. The task's first row sees `visible` of the page's keys.
  void attend_page(int q, int rows, int visible) {
    const int seen = smaller(kPageTokens, visible + (q + rows - 1) / task_.heads);
    for (int token = 0; token < seen; token += kColumns) {
      multiply({queries_[q], kMaxHeadSize, page_.keys(token), task_.head_size / kPerWord, &scores_[0][token],
                kPageTokens, false},
               rows);
    }
    for (int r = 0; r < rows; ++r) weigh(q + r, r, visible < kPageTokens ? visible + (q + r) / task_.heads : visible);
    for (int d = 0; d < task_.head_size; d += kColumns) {
      multiply({weights_[0], kPageTokens, page_.values(d), (seen + kPerWord - 1) / kPerWord,
                &task_.partials[q].mixed[d], sizeof(PartialAttention) / sizeof(float), true},
               rows);
    }
  }

  REPLISOME_INLINE void multiply(Tile tile, int rows) {
    tile.prefetch = page_.take_lines_ahead(tile.steps);
    tile.prefetch_stride = tile.prefetch == 0 ? 0 : kLineBytes;
    if (tile.prefetch == 0) tile.prefetch = bits_as<uintptr_t>(tile.rows);
    multiply_tile<S, kOperands, kRows, S::kAttentionVectors, Page::kStride, PrefetchLine>(tile, rows);
  }

  /// Writes into a row of a product's left side, and returns the values as the product will see them.
  REPLISOME_INLINE F store_row(uint32_t* row, int at, F value) const {
    if constexpr (kOperands == Operands::kPairs) return store_floats<S>(reinterpret_cast<Bf16*>(row) + at, value);
    if (kOperands == Operands::kFloatsByPairs && task_.type == ElementType::kBf16) value = rounded<S>(value);
    store(row + at, value);
    return value;
  }

  /// Turns row `r` of the scores into query q's weights for the page's first `visible` keys.
  REPLISOME_INLINE void weigh(int q, int r, int visible) {
    PartialAttention& partial = task_.partials[q];
    F scores[kPageVectors];
    F top = splat<F>(partial.top);
    Ints<S> lanes;
    for (int lane = 0; lane < S::kLanes; ++lane) lanes[lane] = lane;
    REPLISOME_UNROLL
    for (int v = 0; v < kPageVectors; ++v) {
      scores[v] = load_floats<S>(&scores_[r][v * S::kLanes]) * task_.score_scale;
      if (visible < kPageTokens) scores[v] = lanes + v * S::kLanes < visible ? scores[v] : splat<F>(-__builtin_inff());
      top = larger(scores[v], top);
    }
    top = max_of_lanes<S>(top);
    F total = totals_[q];
    if (top[0] != partial.top) {
      const F shrink = exp2_of_negative<S>(partial.top - top);
      for (int d = 0; d < task_.head_size; d += S::kLanes) {
        store(&partial.mixed[d], load_floats<S>(&partial.mixed[d]) * shrink);
      }
      total *= shrink;
      partial.top = top[0];
    }
    REPLISOME_UNROLL
    for (int v = 0; v < kPageVectors; ++v) {
      total += store_row(weights_[r], v * S::kLanes, exp2_of_negative<S>(scores[v] - top));
    }
    totals_[q] = total;
  }

  const AttendQueries task_;
  const int count_;
  Page page_;
  alignas(kLineBytes) F totals_[kMaxQueries];
  uint32_t queries_[kMaxQueries][kMaxHeadSize];
  float scores_[kRows][kPageTokens];
  uint32_t weights_[kRows][kPageTokens];
};

template <class S, Operands kOperands>
void attend_with(const AttendQueries& task) {
  static_assert(sizeof(Attention<S, kOperands>) <= kAttendScratchBytes);
  (new (task.scratch) Attention<S, kOperands>(task))->run();
}

template <class S>
void attend(const AttendQueries& task) {
  if (task.type == ElementType::kFp32 && !task.fp8_pages) return attend_with<S, Operands::kFloats>(task);
  if constexpr (S::kHasDot) {
    if (task.type == ElementType::kBf16) return attend_with<S, Operands::kPairs>(task);
  }
  attend_with<S, Operands::kFloatsByPairs>(task);
}

}  // namespace replisome::kernels::cpu::simd
