#pragma once

#include <vector>

#include "engine/model/blueprint.h"
#include "engine/model/draft_head.h"
#include "engine/model/model.h"
#include "engine/speculation/head_weights.h"

namespace replisome::engine {

/// An MTP or EAGLE-3 head as a sequence of back-end operations. A product with a concatenation is a sum of products.
class HeadNetwork final : public DraftHead {
 public:
  /// `inputs` are the blocks that it reads.
  HeadNetwork(kernels::Backend& backend, const HeadConfig& config, std::vector<int> inputs, HeadWeights weights,
              const Weights& target, const StepLimits& limits);

  bool reads(int block) const override;
  void take(int block, const void* residual, int rows) override;
  void follow(const kernels::Batch& batch, const int32_t* next_tokens, const Cache& cache) override;
  const float* predict(const kernels::Batch& batch, const int32_t* tokens, const int32_t* rows,
                       const Cache& cache) override;

 private:
  /// Makes queries, keys and values; for MTP also the residual stream. `hidden` is as `taken_`.
  void project(const void* hidden, const int32_t* tokens, int rows);
  void attend(const kernels::Batch& batch, const Cache& cache, bool store_only);
  void make_logits(int rows);
  kernels::Norm norm_by(const kernels::DeviceArray<float>& scale) const;

  kernels::Backend& backend_;
  Blueprint layer_;
  bool mtp_;
  std::vector<int> inputs_;
  HeadWeights weights_;
  const kernels::Matrix* output_matrix_;

  kernels::Memory taken_;                   // [rows][width]: the target's stream after MTP's hnorm, or EAGLE-3's fc
  kernels::Memory hidden_;                  // [sequences][width]: the same for one pass of MTP
  kernels::Memory embedded_;                // [rows][width]
  kernels::Memory residual_;                // [rows][width]
  kernels::Memory projected_;               // [rows][projected width], then the MLP's [sequences][padded MLP width]
  kernels::Memory mixed_;                   // [sequences][mixed width]
  kernels::DeviceArray<float> own_logits_;  // [sequences][padded own vocabulary], if its ids are not the target's
  kernels::DeviceArray<float> logits_;      // [sequences][padded vocabulary]
};

}  // namespace replisome::engine
