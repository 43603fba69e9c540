#pragma once

#include <cstdint>

namespace replisome::kernels {

/// One sequence's part of a step: `rows` tokens, the first at `position`. With no rows it is padding, which only a back
/// end that asks for it gets, and only in a decoding batch: it owns `first_row`, writes zeros there, and touches no
/// state.
struct Span {
  int32_t first_row = 0;
  int32_t rows = 0;
  int32_t position = 0;  // at 0 the slot's old contents are ignored
  int32_t slot = 0;
  int32_t first_page = 0;  // where its pages start in Batch::pages
};

/// The longest span of a batch that checks drafts.
constexpr int kWidestWindow = 16;

/// A ragged batch. What changes from step to step is in device memory, so that a graph can replay it.
struct Batch {
  const Span* spans = nullptr;     // [sequences], in row order
  const int32_t* pages = nullptr;  // page numbers, for every position up to each span's last
  int sequences = 0;
  int rows = 0;
  int most_pages = 0;                   // that any batch over this cache lists
  const Span* spans_on_host = nullptr;  // null if decoding or checking
  int window = 1;                       // if checking, no span has more rows

  /// Sequence i has row i alone. Such a step may be replayed.
  constexpr bool decoding() const { return window == 1 && rows == sequences; }
  /// Each span is a sequence's last token and a draft, which may be empty, and none is at position 0. Spans lie back to
  /// back from row 0. Padding owns no row here, and the rows after the last span's hold anything and may be left so.
  /// Such a step may be replayed.
  constexpr bool checking() const { return window > 1; }
};

/// How one row of logits is sampled.
struct Sampling {
  uint64_t seed = 0;
  int32_t position = 0;  // of the token that is drawn
  float temperature = 1;
  float min_p = 0;         // 0 is off
  int32_t top_k = 0;       // 0 is off
  float top_p = 0;         // 0 and 1 are off
  int32_t restricted = 0;  // only SampleOp::allowed ids
};

constexpr float kGreedyTemperature = 0.01F;
constexpr int32_t kNoToken = -1;

/// Stands for a token that the step before is still drawing. It is its own inverse.
constexpr int32_t drawn_by(int32_t sample) { return -1 - sample; }

struct Sample {
  int32_t token = kNoToken;  // kNoToken if a logit is not finite
  float logprob = 0;         // over all ids, before temperature and filters
};

/// What one row of logits expects, by its softmax over all ids.
struct Score {
  float logprob = 0;    // of the row's target; NaN if a logit is not finite
  float bases[4] = {};  // the probabilities of ScoreOp::bases
  float entropy = 0;    // in nats
};

}  // namespace replisome::kernels
