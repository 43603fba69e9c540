#pragma once

#include <span>
#include <vector>

#include "engine/model/model.h"
#include "engine/request.h"
#include "kernels/device_array.h"

namespace replisome::engine {

/// One step as the host plans it.
struct Step {
  std::vector<Token> tokens;
  std::vector<kernels::Span> spans;
  std::vector<int32_t> pages;
  std::vector<int32_t> logit_rows;
  std::vector<kernels::Sampling> sampling;  // one for each of logit_rows

  /// Adds a sequence's next tokens. Its state must have pages for them.
  void add(const SequenceState& state, int position, std::span<const Token> next);
  /// Samples from the logits of `row`.
  void sample(int row, const kernels::Sampling& how);
  void clear();
};

/// Takes steps to the device, through the model and the sampler, and brings the samples back.
class Runner {
 public:
  /// `restricted_ids` are what a restricted row may sample.
  Runner(kernels::Backend& backend, Model& model, const StepLimits& limits, std::span<const Token> restricted_ids);

  /// One sample for each of the step's logit rows; valid until the next run.
  std::span<const kernels::Sample> run(const Step& step, const Cache& cache, const LayerObserver* observer = nullptr);

  /// Of the last run: [logit rows][vocabulary].
  std::vector<float> logits() const;

 private:
  kernels::Backend& backend_;
  Model& model_;
  kernels::DeviceArray<Token> tokens_;
  kernels::DeviceArray<kernels::Span> spans_;
  kernels::DeviceArray<int32_t> pages_;
  kernels::DeviceArray<int32_t> logit_rows_;
  kernels::DeviceArray<kernels::Sampling> sampling_;
  kernels::DeviceArray<uint8_t> allowed_;
  kernels::DeviceArray<float> logits_;
  kernels::DeviceArray<kernels::Sample> device_samples_;
  std::vector<kernels::Sample> samples_;
};

}  // namespace replisome::engine
