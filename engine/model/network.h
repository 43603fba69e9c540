#pragma once

#include "engine/model/blueprint.h"
#include "engine/model/model.h"
#include "engine/model/weights.h"

namespace replisome::engine {

/// StripedHyena 2 or Llama as a sequence of back-end operations.
class Network final : public Model {
 public:
  /// Whose part of the cache it uses.
  enum class Role { kTarget, kDrafter };

  Network(kernels::Backend& backend, Blueprint blueprint, Weights weights, const StepLimits& limits, bool by_fft,
          Role role = Role::kTarget);

  int vocabulary() const override { return blueprint_.vocabulary; }
  int logit_padding() const override { return padded_size(vocabulary()) - vocabulary(); }
  void forward(const ForwardPass& pass, const Cache& cache) override;
  void commit(const kernels::Batch& kept, const Cache& cache) override;

  /// To try another format in its place, while no step is under way and none was recorded.
  Product& product(int block, MatrixRole role) { return weights_.blocks[block][role]; }

 private:
  const StateLayout& layout_in(const Cache& cache) const;
  void* projections_of(const kernels::Batch& batch, int block) const;
  kernels::HyenaOp hyena_of(const kernels::Batch& batch, const Cache& cache, int block) const;
  void show_head_the_end(const ForwardPass& pass);
  void project(const ForwardPass& pass, int block);
  void filter(const ForwardPass& pass, const Cache& cache, int block);
  void attend(const ForwardPass& pass, const Cache& cache, int block);
  void mlp(const ForwardPass& pass, int block, void* residual, int rows);
  kernels::Norm norm_by(const kernels::DeviceArray<float>& scale) const;
  LayerTap tap(const ForwardPass& pass, int block, std::string_view suffix) const;

  kernels::Backend& backend_;
  Blueprint blueprint_;
  Weights weights_;
  bool by_fft_;
  Role role_;

  kernels::Memory residual_;   // [rows][width]
  kernels::Memory projected_;  // [rows][projected width], then the MLP's [rows][padded MLP width]
  kernels::Memory mixed_;      // [rows][mixed width]
  kernels::Memory selected_;   // [logit rows][width]
  /// For each Hyena block, [checked rows][3 * width]: a checking batch's projections, which commit() reads again.
  std::vector<kernels::Memory> checked_;
  std::vector<kernels::HyenaOp> commits_;
};

}  // namespace replisome::engine
