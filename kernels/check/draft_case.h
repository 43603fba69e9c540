#pragma once

#include "kernels/check/check.h"

// The small operations of speculative decoding, from and to the host.
namespace replisome::kernels::check {

/// A checking step after its sampling.
struct SampledStep {
  std::vector<Span> spans;
  // Each is [rows].
  std::vector<int32_t> drafts;
  std::vector<Sample> samples;
  std::vector<Sampling> sampling;
};

/// A span of each length from 1 to `window`, twice: all its drafts are right, or a seeded one is wrong or has no sample
/// and those after it are right. It is padded as the back end asks.
SampledStep varied_sampled_step(const Backend& backend, int window, uint64_t seed);

std::vector<Span> kept_spans(const SampledStep& step, Backend& backend);

/// What an AdvanceOp writes.
struct HeadBatch {
  std::vector<Span> spans;
  std::vector<int32_t> tokens;
  std::vector<int32_t> last_rows;
  std::vector<Sampling> sampling;
};

HeadBatch head_batch(const SampledStep& step, const std::vector<Span>& kept, int pass,
                     const std::vector<Sample>& drafted, Backend& backend);

struct RelaxCase {
  int vocabulary = 0;
  int padding = 0;            // values that follow each row, greater than any logit
  std::vector<float> logits;  // [rows][vocabulary]
  std::vector<int32_t> drafts;
  std::vector<Sample> samples;
  int top_k = 0;
  float delta = 0;
};

/// Drafts of every rank up to twice `top_k`, on flat and on peaked logits with ties, and rows that must stay. No
/// probability is near the edge that `delta` sets.
RelaxCase varied_relax_case(int vocabulary, int rows, uint64_t seed);

std::vector<Sample> relaxed_samples(const RelaxCase& inputs, Backend& backend);

}  // namespace replisome::kernels::check
