#include "engine/model/head_passes.h"

namespace replisome::engine {

HeadPasses::HeadPasses(DraftHead& head, const Cache& cache, const StepLimits& limits)
    : head_(head),
      cache_(cache),
      next_tokens_(cache.backend(), limits.rows),
      spans_(cache.backend(), limits.sequences),
      tokens_(cache.backend(), limits.sequences),
      last_rows_(cache.backend(), limits.sequences),
      sampling_(cache.backend(), limits.sequences),
      drafted_(cache.backend(), size_t{kernels::kWidestWindow} * limits.sequences) {}

void HeadPasses::issue(const kernels::Batch& batch, const kernels::Span* kept, const kernels::SampleOp& sampled,
                       int passes) {
  kernels::Backend& backend = cache_.backend();
  backend.feed({sampled.output, next_tokens_.data(), batch.rows});
  head_.follow(batch, next_tokens_.data(), cache_);

  const kernels::Batch decoding{spans_.data(), batch.pages, batch.sequences, batch.sequences, batch.most_pages};
  kernels::SampleOp draw = sampled;
  draw.sampling = sampling_.data();
  draw.rows = batch.sequences;
  for (int pass = 0; pass < passes; ++pass) {
    backend.advance({.kept = kept,
                     .samples = sampled.output,
                     .sampling = sampled.sampling,
                     .pass = pass,
                     .drafted = draw.output,
                     .spans = spans_.data(),
                     .tokens = tokens_.data(),
                     .last_rows = last_rows_.data(),
                     .next_sampling = sampling_.data(),
                     .sequences = batch.sequences});
    draw.logits = head_.predict(decoding, tokens_.data(), pass == 0 ? last_rows_.data() : nullptr, cache_);
    draw.output = drafted_.data() + ptrdiff_t{pass} * batch.sequences;
    backend.sample(draw);
  }
}

}  // namespace replisome::engine
