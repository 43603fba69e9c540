#pragma once

#include "kernels/cuda/context.h"

// The kernels, as the host sees them.
namespace replisome::kernels::cuda::paged {

/// The rows of one mma.
constexpr int kMmaRows = 16;
/// The rows of a span that one block of the prefill kernel attends, for one head.
constexpr int kPrefillRows = 128;

/// One query's softmax over some of its keys, before the division.
template <int kHeadSize>
struct alignas(32) Partial {
  float mixed[kHeadSize];  // the sum of weight * value
  float top;               // the greatest score, which has weight 1
  float total;             // the sum of the weights
};

struct PrefillLaunch {
  AttentionOp op;
  float score_scale = 0;
  int tiles = 0;           // of kPrefillRows, over all spans of several rows
  int heads_together = 0;  // whose tiles are launched side by side
  bool deterministic = false;
  void* partials = nullptr;  // [rows][heads], if deterministic
};

/// A span's queries of one KV head are numbered [row][head of the group]. A team is those that share one read of that
/// head's pages: all of them, or as many as one mma holds.
constexpr int teams_of_group(const AttentionOp& op, int rows) {
  return (rows * (op.heads / op.kv_heads) + kMmaRows - 1) / kMmaRows;
}

struct DecodeLaunch {
  AttentionOp op;
  float score_scale = 0;
  int window = 1;  // longer spans are left alone
  int blocks = 0;
  int teams = 0;         // of a span, at most
  int team_queries = 0;  // at most
  bool deterministic = false;
  void* partials = nullptr;     // [pieces][team_queries]
  int32_t* arrivals = nullptr;  // [sequences][teams]: the pages done, and zero between launches
};

/// Calls `use.operator()<head size, whether in FP8>()` for the op's pages.
template <class Use>
void for_page_type(const AttentionOp& op, const Use& use) {
  if (op.head_size == 64 && op.fp8_pages) return use.template operator()<64, true>();
  if (op.head_size == 64) return use.template operator()<64, false>();
  if (op.fp8_pages) return use.template operator()<128, true>();
  use.template operator()<128, false>();
}

/// For spans of `least_rows` or more: rotates the queries in place, and writes the rotated keys and the values to their
/// pages.
void launch_rotation(const Context& context, const AttentionOp& op, int least_rows);
/// For spans of several rows, after that.
void launch_prefill(const Context& context, const PrefillLaunch& prefill);
/// The same on sm_90, and faster, but its bits are not those of decoding.
void launch_prefill_by_groups(const Context& context, const PrefillLaunch& prefill);
/// With a window of 1, all of the operation for spans of one row and for padding. With a wider one it only attends,
/// after the rotation.
void launch_decode(const Context& context, const DecodeLaunch& decode);

}  // namespace replisome::kernels::cuda::paged
