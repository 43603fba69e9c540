#pragma once

#include <cstdint>

#include "kernels/batch.h"

// The operations of speculative decoding. What one sequence does in them is here too, for both back ends and the host.
namespace replisome::kernels {

/// Cuts each span after the first row whose sample is not the draft that follows it.
struct AcceptOp {
  const Span* spans = nullptr;      // [sequences]
  const int32_t* drafts = nullptr;  // [rows]: the token of the span's next row, or kNoToken at its last
  const Sample* samples = nullptr;  // [rows]
  Span* kept = nullptr;             // [sequences]
  int sequences = 0;
};

constexpr Span kept_of(Span span, const int32_t* drafts, const Sample* samples) {
  int rows = span.rows > 0 ? 1 : 0;
  while (rows < span.rows && samples[span.first_row + rows - 1].token == drafts[span.first_row + rows - 1]) ++rows;
  span.rows = rows;
  return span;
}

/// Relaxed acceptance. A row's sample becomes its draft, with that one's log-probability, if fewer than `top_k` ids
/// come before it (ties go to the lower id) and its probability is at most `delta` below the greatest. Probabilities
/// are over all ids, before temperature and filters. A row with no draft or no sample stays as it is, as does one whose
/// sample is its draft already.
struct RelaxOp {
  const float* logits = nullptr;    // [rows][vocabulary]
  const int32_t* drafts = nullptr;  // as for an AcceptOp
  Sample* samples = nullptr;        // [rows]
  int rows = 0;
  int vocabulary = 0;
  int padding = 0;  // as for a SampleOp
  int top_k = 0;
  float delta = 0;
};

/// Makes the decoding batch of one pass of a draft head, which goes on from the last kept row of each sequence.
struct AdvanceOp {
  const Span* kept = nullptr;          // [sequences]
  const Sample* samples = nullptr;     // [rows], of the step
  const Sampling* sampling = nullptr;  // [rows], of the step
  int pass = 0;
  const Sample* drafted = nullptr;  // [sequences], by the pass before; unused in pass 0

  // Each is [sequences].
  Span* spans = nullptr;
  int32_t* tokens = nullptr;
  int32_t* last_rows = nullptr;
  Sampling* next_sampling = nullptr;
  int sequences = 0;
};

constexpr void advance_sequence(const AdvanceOp& op, int sequence) {
  const Span kept = op.kept[sequence];
  const bool padding = kept.rows == 0;
  const int last = padding ? 0 : kept.first_row + kept.rows - 1;
  const int32_t token = op.pass == 0 ? op.samples[last].token : op.drafted[sequence].token;
  op.spans[sequence] = {sequence, padding ? 0 : 1, padding ? 0 : kept.position + kept.rows - 1 + op.pass, kept.slot,
                        kept.first_page};
  op.tokens[sequence] = token == kNoToken ? 0 : token;
  op.last_rows[sequence] = last;
  op.next_sampling[sequence] = op.sampling[last];
  op.next_sampling[sequence].position += 1 + op.pass;
}

/// output[row][ids[i]] = input[row][i], for a head with a vocabulary of its own. The rest of `output` stays.
struct SpreadOp {
  const float* input = nullptr;  // [rows][input_stride]
  const int32_t* ids = nullptr;  // [count], all different
  float* output = nullptr;       // [rows][output_stride]
  int rows = 0;
  int count = 0;
  int input_stride = 0;
  int output_stride = 0;
};

}  // namespace replisome::kernels
