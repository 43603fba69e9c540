#pragma once

#include <functional>
#include <span>

#include "kernels/check/check.h"

namespace replisome::kernels::check {

struct AttentionShape {
  int heads = 1;
  int kv_heads = 1;
  int head_size = 64;
  int unpadded_head_size = 0;

  /// Of a row of queries, keys and values.
  size_t input_width() const { return static_cast<size_t>(heads + 2 * kv_heads) * head_size; }
  size_t output_width() const { return static_cast<size_t>(heads) * head_size; }
};

struct AttentionSequence {
  int cached = 0;          // tokens that are in its pages already
  std::vector<int> steps;  // the rows that it brings to each step; with none it sits that step out
};

/// Seeded sequences that go through some steps on scattered pages, whose unwritten parts hold NaN. A sequence's inputs
/// depend on its index and the seed, not on its steps or on the others. The precision must be bf16.
struct AttentionCase {
  AttentionShape shape;
  std::vector<AttentionSequence> sequences;
  bool fp8_pages = false;
  uint64_t seed = 0;
  float position_scale = 1;
  float deviation = 1.5;    // of queries and keys
  int distinct_pages = 64;  // a sequence's later full pages of cached tokens name these again
  size_t least_page_stride = 0;
  bool replayed = false;    // its steps go through run_step()
  int window = 1;           // above 1, every step is a checking batch
  bool store_only = false;  // there is no "output i" then
  /// May change a new row's queries, keys and values.
  std::function<void(int sequence, int position, std::span<float> row)> edit_row;
  /// May change a cached token's key and value for one KV head.
  std::function<void(int position, std::span<float> key, std::span<float> value)> edit_cached;

  /// For each sequence i, "output i" is all of its rows, and "pages i" the pages that they were written to. Decoding
  /// steps are padded as the back end asks, and "padding" counts the values in those rows that are not zero.
  Results operator()(Backend& backend) const;
  /// The same tokens, one to a step.
  Results by_decoding(Backend& backend) const;
};

/// The two sides round the weights to bf16 against different maxima, and the GPU rounds the output too.
constexpr double kAttentionTolerance = 0.02;

}  // namespace replisome::kernels::check
