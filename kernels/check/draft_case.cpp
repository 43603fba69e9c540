#include "kernels/check/draft_case.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/check/arena.h"
#include "kernels/check/checking_batch.h"
#include "kernels/check/random.h"

namespace replisome::kernels::check {
namespace {

/// Eight ids stand out, in pairs that tie, with `gap` between one pair and the next. Returns them, likeliest first.
std::vector<int32_t> raise_leaders(std::span<float> logits, float gap, Random& random) {
  constexpr int kLeaders = 8;
  std::vector<int32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::shuffle(ids.begin() + 1, ids.end() - 1, random.generator());
  std::swap(ids[1], ids.back());  // both ends of the row are among them
  ids.resize(kLeaders);
  std::shuffle(ids.begin(), ids.end(), random.generator());
  for (int rank = 0; rank < kLeaders; rank += 2) {
    std::sort(&ids[rank], &ids[rank] + 2);
    logits[ids[rank]] = logits[ids[rank + 1]] = 30 - gap * static_cast<float>(rank) / 2;
  }
  return ids;
}

}  // namespace

SampledStep varied_sampled_step(const Backend& backend, int window, uint64_t seed) {
  Random random(seed);
  SampledStep step;
  for (int sequence = 0; sequence < 2 * window; ++sequence) {
    const Span span{static_cast<int>(step.drafts.size()), sequence / 2 + 1, random.between(1, 200),
                    2 * window - sequence, 5 * sequence};
    const int wrong = sequence % 2 == 0 ? span.rows : random.between(0, span.rows - 1);
    for (int row = 0; row < span.rows; ++row) {
      const int32_t token = random.between(1, 99);
      step.drafts.push_back(row + 1 < span.rows ? token : kNoToken);
      step.samples.push_back({row != wrong ? token : sequence % 3 == 0 ? kNoToken : token + 1, random.uniform(-9, 0)});
      step.sampling.push_back({random.generator()(), span.position + row + 1, random.uniform(0, 2),
                               random.uniform(0, 1), random.between(0, 9), random.uniform(0, 1), random.between(0, 1)});
    }
    step.spans.push_back(span);
  }
  // Rows that nobody owns agree with their drafts, so a span that ran on would keep them.
  const int rows = pad_checking_batch(backend, step.spans, window);
  step.drafts.resize(rows, 7);
  step.samples.resize(rows, {7});
  step.sampling.resize(rows);
  return step;
}

std::vector<Span> kept_spans(const SampledStep& step, Backend& backend) {
  Arena arena(backend);
  const AcceptOp op{.spans = arena.place(step.spans),
                    .drafts = arena.place(step.drafts),
                    .samples = arena.place(step.samples),
                    .kept = arena.room<Span>(step.spans.size()),
                    .sequences = static_cast<int>(step.spans.size())};
  backend.accept(op);
  return arena.read(op.kept, op.sequences);
}

HeadBatch head_batch(const SampledStep& step, const std::vector<Span>& kept, int pass,
                     const std::vector<Sample>& drafted, Backend& backend) {
  Arena arena(backend);
  const size_t sequences = kept.size();
  const AdvanceOp op{.kept = arena.place(kept),
                     .samples = arena.place(step.samples),
                     .sampling = arena.place(step.sampling),
                     .pass = pass,
                     .drafted = pass == 0 ? nullptr : arena.place(drafted),
                     .spans = arena.room<Span>(sequences),
                     .tokens = arena.room<int32_t>(sequences),
                     .last_rows = arena.room<int32_t>(sequences),
                     .next_sampling = arena.room<Sampling>(sequences),
                     .sequences = static_cast<int>(sequences)};
  backend.advance(op);
  return {arena.read(op.spans, sequences), arena.read(op.tokens, sequences), arena.read(op.last_rows, sequences),
          arena.read(op.next_sampling, sequences)};
}

RelaxCase varied_relax_case(int vocabulary, int rows, uint64_t seed) {
  Random random(seed);
  RelaxCase inputs{.vocabulary = vocabulary,
                   .padding = 5,
                   .logits = random.normal(static_cast<size_t>(rows) * vocabulary),
                   .top_k = 3,
                   .delta = 0.15F};
  for (int row = 0; row < rows; ++row) {
    const std::span logits = std::span(inputs.logits).subspan(static_cast<size_t>(row) * vocabulary, vocabulary);
    // The second pair is then 0.04 or 0.37 below the first.
    const std::vector<int32_t> leaders = raise_leaders(logits, row / 6 % 2 == 0 ? 0.25F : 2, random);
    int32_t& draft = inputs.drafts.emplace_back(leaders[row % 6]);
    Sample& sample = inputs.samples.emplace_back(Sample{leaders.back(), -5});
    if (row == 12) draft = kNoToken;
    if (row == 13) sample.token = draft;
    if (row == 14) sample = {};
    if (row == 18) {
      logits[leaders.back()] = NAN;
      sample = {};
    }
  }
  return inputs;
}

std::vector<Sample> relaxed_samples(const RelaxCase& inputs, Backend& backend) {
  std::vector<float> padded;
  for (auto row = inputs.logits.begin(); row != inputs.logits.end(); row += inputs.vocabulary) {
    padded.insert(padded.end(), row, row + inputs.vocabulary);
    padded.insert(padded.end(), inputs.padding, 1e9F);
  }
  Arena arena(backend);
  const RelaxOp op{.logits = arena.place(padded),
                   .drafts = arena.place(inputs.drafts),
                   .samples = arena.place(inputs.samples),
                   .rows = static_cast<int>(inputs.drafts.size()),
                   .vocabulary = inputs.vocabulary,
                   .padding = inputs.padding,
                   .top_k = inputs.top_k,
                   .delta = inputs.delta};
  backend.relax(op);
  return arena.read(op.samples, op.rows);
}

}  // namespace replisome::kernels::check
