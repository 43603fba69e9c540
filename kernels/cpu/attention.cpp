#include "kernels/cpu/attention.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/page_writer.h"
#include "kernels/score_scale.h"
#include "kernels/segments.h"

namespace replisome::kernels::cpu {
namespace {

/// Fewer tasks than this for each thread leave some of them idle for long.
constexpr int kQueryTasksPerThread = 4;
/// Fewer queries than this do not repay the packing of a page.
constexpr int kLeastQueries = 48;
/// That fit in a thread's scratch memory, after the kernel's own part.
constexpr int kScratchPartials = (kScratchBytes - kAttendScratchBytes) / sizeof(PartialAttention);
static_assert(kScratchPartials >= 2 * kMaxQueries);

/// Some adjacent rows of a span, for a team: query heads that share one read of a KV head's pages.
struct QueryBlock {
  const Span* span;
  int first_row;  // in the span
  int rows;
  int kv_head;
  int first_head;
  int heads;

  int position() const { return span->position + first_row; }
  int pages() const { return divide_up(position() + rows, kPageTokens); }
  /// The first of its [row][head] queries that sees anything of this page.
  int first_query_at(int page) const { return std::max(page * kPageTokens - position(), 0) * heads; }
};

/// Grouped queries leave too few KV heads to keep the threads busy, so their pages go in segments, which any thread may
/// take. The segments are always merged in order, so the bits do not depend on whether they were shared out.
class AttentionTasks {
 public:
  AttentionTasks(Workers& workers, const AttentionOp& op)
      : workers_(workers),
        op_(op),
        group_(op.heads / op.kv_heads),
        teams_of_group_(divide_up(group_, kMaxQueries)),
        team_heads_(divide_up(group_, teams_of_group_)) {
    const int teams = op.kv_heads * teams_of_group_;
    const int even_rows = divide_up(op.batch.rows * teams, kQueryTasksPerThread * workers.pool.threads());
    // A draft stays whole, so that its rows share one read of the pages.
    const int least_rows = std::max(divide_up(kLeastQueries, team_heads_), op.batch.window);
    block_rows_ = std::min(std::max(even_rows, least_rows), kMaxQueries / team_heads_);
    for (const Span* span = op.batch.spans; span != op.batch.spans + op.batch.sequences; ++span) {
      blocks_of_team_ += blocks_of(*span);
      most_queries_ = std::max(most_queries_, std::min(span->rows, block_rows_) * team_heads_);
      most_pages_ = std::max(most_pages_, divide_up(span->position + span->rows, kPageTokens));
    }
    blocks_ = teams * blocks_of_team_;
  }

  void run() const {
    const int threads = workers_.pool.threads();
    const int segments = segments_for(most_pages_);
    const bool few = threads > 1 && segments > 1 && blocks_ < kQueryTasksPerThread * threads;
    if (few && divide_up(blocks_ * segments, threads) * most_queries_ <= kScratchPartials) {
      share_segments(segments);
    } else {
      workers_.pool.run(blocks_, [&](int index, int thread) { attend_whole(block_at(index), thread); });
    }
  }

 private:
  int blocks_of(const Span& span) const { return divide_up(span.rows, block_rows_); }
  int segments_for(int pages) const { return group_ > 1 ? segments_in(pages) : 1; }
  int end_after(int page, const QueryBlock& block) const {
    return group_ > 1 ? std::min(end_of_segment(page), block.pages()) : block.pages();
  }
  PartialAttention* partials_of(int thread) const {
    return reinterpret_cast<PartialAttention*>(workers_.scratch(thread) + kAttendScratchBytes);
  }

  /// Blocks are [team][span][the last rows first], so that the short ones come at the end of a thread's share.
  QueryBlock block_at(int index) const {
    const int team = index / blocks_of_team_;
    int block = index % blocks_of_team_;
    const Span* span = op_.batch.spans;
    for (; block >= blocks_of(*span); ++span) block -= blocks_of(*span);
    const auto start = [&](int number) { return static_cast<int>(int64_t{span->rows} * number / blocks_of(*span)); };
    const int number = blocks_of(*span) - 1 - block;
    const int kv_head = team / teams_of_group_;
    const int heads_before = team % teams_of_group_ * team_heads_;
    return {.span = span,
            .first_row = start(number),
            .rows = start(number + 1) - start(number),
            .kv_head = kv_head,
            .first_head = kv_head * group_ + heads_before,
            .heads = std::min(group_ - heads_before, team_heads_)};
  }

  void attend_whole(const QueryBlock& block, int thread) const {
    PartialAttention* const sums = partials_of(thread);
    attend_segment(block, 0, sums, thread);
    for (int page = end_after(0, block); page < block.pages(); page = end_after(page, block)) {
      attend_segment(block, page, sums + kMaxQueries, thread);
      merge(block, page, sums, sums + kMaxQueries);
    }
    write_outputs(block, sums);
  }

  void share_segments(int segments) const {
    const int threads = workers_.pool.threads();
    const auto partials = [&](int task) { return partials_of(task % threads) + task / threads * most_queries_; };
    workers_.pool.run(blocks_ * segments, [&](int task, int thread) {
      const QueryBlock block = block_at(task / segments);
      const int page = start_of_segment(task % segments);
      if (page < block.pages()) attend_segment(block, page, partials(task), thread);
    });
    for_each_row(workers_, blocks_, segments * most_queries_ * op_.head_size, [&](int index) {
      const QueryBlock block = block_at(index);
      for (int segment = 1; segment < segments_for(block.pages()); ++segment) {
        merge(block, start_of_segment(segment), partials(index * segments), partials(index * segments + segment));
      }
      write_outputs(block, partials(index * segments));
    });
  }

  void attend_segment(const QueryBlock& block, int page, PartialAttention* partials, int thread) const {
    const size_t row = block.span->first_row + block.first_row;
    const size_t head_bytes = 2 * kv_block_bytes(workers_.precision, op_.fp8_pages, op_.head_size);
    workers_.isa.attend(
        {.queries = static_cast<const float*>(op_.qkv) + row * qkv_width(op_) + block.first_head * op_.head_size,
         .row_stride = qkv_width(op_),
         .rows = block.rows,
         .heads = block.heads,
         .position = block.position(),
         .pages = {op_.pages.first + block.kv_head * head_bytes, op_.pages.stride_bytes},
         .page_numbers = op_.batch.pages + block.span->first_page,
         .first_page = page,
         .end_page = end_after(page, block),
         .type = workers_.precision,
         .fp8_pages = op_.fp8_pages,
         .head_size = op_.head_size,
         .score_scale = score_scale(op_),
         .partials = partials,
         .scratch = workers_.scratch(thread)});
  }

  /// `later` is of the segment that starts at `page`.
  void merge(const QueryBlock& block, int page, PartialAttention* sums, const PartialAttention* later) const {
    const int head_size = op_.head_size;
    for (int q = block.first_query_at(page); q < block.rows * block.heads; ++q) {
      const bool rises = later[q].top > sums[q].top;
      const float shrink = std::exp2(-std::abs(later[q].top - sums[q].top));
      const float of_earlier = rises ? shrink : 1;
      const float of_later = rises ? 1 : shrink;
      if (rises) sums[q].top = later[q].top;
      sums[q].total = sums[q].total * of_earlier + later[q].total * of_later;
      for (int d = 0; d < head_size; ++d)
        sums[q].mixed[d] = sums[q].mixed[d] * of_earlier + later[q].mixed[d] * of_later;
    }
  }

  void write_outputs(const QueryBlock& block, const PartialAttention* sums) const {
    for (int q = 0; q < block.rows * block.heads; ++q) {
      const size_t row = block.span->first_row + block.first_row + q / block.heads;
      const size_t head = row * op_.heads + block.first_head + q % block.heads;
      std::transform(sums[q].mixed, sums[q].mixed + op_.head_size,
                     static_cast<float*>(op_.output) + head * op_.head_size,
                     [total = sums[q].total](float mixed) { return mixed / total; });
    }
  }

  Workers& workers_;
  const AttentionOp& op_;
  int group_;
  int teams_of_group_;
  int team_heads_;  // at most
  int block_rows_;  // at most
  int blocks_of_team_ = 0;
  int blocks_ = 0;
  int most_queries_ = 0;  // of a block
  int most_pages_ = 0;
};

}  // namespace

void run_attention(Workers& workers, const AttentionOp& op) {
  rotate_and_store(workers, op);
  if (!op.store_only) AttentionTasks(workers, op).run();
}

}  // namespace replisome::kernels::cpu
