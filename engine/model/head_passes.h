#pragma once

#include "engine/model/draft_head.h"
#include "engine/model/model.h"
#include "engine/model/step.h"
#include "kernels/device_array.h"

namespace replisome::engine {

/// What a draft head does at the end of a step, after the target has sampled. Nothing in it waits for the host.
class HeadPasses {
 public:
  HeadPasses(DraftHead& head, const Cache& cache, const StepLimits& limits);

  DraftHead& head() const { return head_; }
  void upload(const Step& step) { next_tokens_.assign(step.next_tokens); }
  /// Stores the head's keys and values for the step's rows, and drafts after the spans that were `kept`. `sampled` is
  /// how the target sampled.
  void issue(const kernels::Batch& batch, const kernels::Span* kept, const kernels::SampleOp& sampled, int passes);
  /// [pass][the step's sequences, padding included]
  const kernels::DeviceArray<kernels::Sample>& drafted() const { return drafted_; }

 private:
  DraftHead& head_;
  const Cache& cache_;
  kernels::DeviceArray<Token> next_tokens_;
  kernels::DeviceArray<kernels::Span> spans_;
  kernels::DeviceArray<Token> tokens_;
  kernels::DeviceArray<int32_t> last_rows_;
  kernels::DeviceArray<kernels::Sampling> sampling_;
  kernels::DeviceArray<kernels::Sample> drafted_;
};

}  // namespace replisome::engine
