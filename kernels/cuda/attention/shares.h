#pragma once

#include "kernels/cuda/attention/launches.h"
#include "kernels/cuda/attention/places.h"
#include "kernels/cuda/launch.h"
#include "kernels/segments.h"

// How the decoding kernel's fixed grid divides lengths that only the device knows. A read is one team's pass over one
// sequence's pages. All reads are laid end to end and every block takes an equal share of that line, so a read falls
// into pieces, each of which leaves a partial result. If deterministic, the pieces are the segments, and a block takes
// those that start in its share.
namespace replisome::kernels::cuda::paged {

/// A block's part of one read.
struct Stretch {
  int sequence;
  int team;
  int pages;       // of the whole read
  int first_page;  // the stretch is empty unless this is before `end_page`
  int end_page;
  int first_piece;  // of the read, in DecodeLaunch::partials
  int pieces;       // of the read
  int own_piece;    // the stretch's first, counted within the read
};

/// Every warp of a block keeps its own, and all agree.
class Share {
 public:
  __device__ __forceinline__ explicit Share(const DecodeLaunch& decode) : window_(decode.window) {
    const Batch& batch = decode.op.batch;
    const int line =
        sum_over_spans(batch, batch.sequences, [&](const Span& s) { return teams_of(decode.op, s) * pages_of(s); });
    const int reads = decode.teams * batch.sequences;
    // Starting a read costs several trips to memory. Where reads are few, they are padded so that no block starts two.
    const bool padded = 2 * reads <= decode.blocks;
    pages_ = max(divide_up(line, padded ? decode.blocks - reads : decode.blocks), 1);
    granule_ = padded ? pages_ : 1;
    at_ = static_cast<int>(blockIdx.x) * pages_;
  }

  /// False when the share is used up.
  __device__ __forceinline__ bool next(const DecodeLaunch& decode, Stretch& stretch) {
    const Batch& batch = decode.op.batch;
    const int left = static_cast<int>(blockIdx.x + 1) * pages_ - at_;
    if (left <= 0) return false;
    const Place place =
        place_of(batch, at_, [&](const Span& span) { return teams_of(decode.op, span) * length_of(span); });
    if (place.sequence == batch.sequences) return false;
    const Span span = batch.spans[place.sequence];
    const int length = length_of(span);
    const int page = place.offset % length;
    const int start = at_ - page;
    at_ = start + length;

    stretch.sequence = place.sequence;
    stretch.team = place.offset / length;
    stretch.pages = pages_of(span);
    if (decode.deterministic) {
      const int earlier =
          sum_over_spans(batch, place.sequence, [&](const Span& s) { return segments_in(pages_of(s)); });
      stretch.first_page = round_up_to_segment(page);
      stretch.end_page = min(round_up_to_segment(page + left), stretch.pages);
      stretch.pieces = segments_in(stretch.pages);
      stretch.first_piece = earlier * decode.teams + stretch.team * stretch.pieces;
      stretch.own_piece = segment_of(stretch.first_page);
    } else {
      // Along the line each new piece has a new block or a new read, so the sum of their numbers names it.
      const int first_block = start / pages_;
      stretch.first_page = page;
      stretch.end_page = min(page + left, stretch.pages);
      stretch.pieces = (start + stretch.pages - 1) / pages_ - first_block + 1;
      stretch.first_piece = first_block + place.sequence * decode.teams + stretch.team;
      stretch.own_piece = static_cast<int>(blockIdx.x) - first_block;
    }
    return true;
  }

 private:
  __device__ __forceinline__ static int teams_of(const AttentionOp& op, const Span& span) {
    return op.kv_heads * teams_of_group(op, span.rows);
  }
  __device__ __forceinline__ int pages_of(const Span& span) const {
    return span.rows > 0 && span.rows <= window_ ? pages_for(span.position + span.rows) : 0;
  }
  /// Of each of the span's reads, on the line.
  __device__ __forceinline__ int length_of(const Span& span) const {
    return divide_up(pages_of(span), granule_) * granule_;
  }

  int window_;
  int pages_;
  int granule_;
  int at_;
};

}  // namespace replisome::kernels::cuda::paged
