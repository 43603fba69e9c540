#pragma once

#include "engine/model/blueprint.h"
#include "engine/model/model.h"
#include "engine/model/residual.h"
#include "engine/model/weights.h"

namespace replisome::engine {

/// StripedHyena 2 or Llama, or one rank's share of it, as a sequence of back-end operations.
class Network final : public Model {
 public:
  /// Whose part of the cache it uses.
  enum class Role { kTarget, kDrafter };

  /// `collective` is for weights that are a share, and has the room that exchange_bytes() says.
  Network(kernels::Backend& backend, Blueprint blueprint, Weights weights, const StepLimits& limits, bool by_fft,
          Role role = Role::kTarget, kernels::Collective* collective = nullptr);

  int vocabulary() const override { return blueprint_.vocabulary; }
  int logit_padding() const override { return padded_size(vocabulary()) - vocabulary(); }
  bool is_split() const override { return exchange_.is_split(); }
  void forward(const ForwardPass& pass, const Cache& cache) override;
  void commit(const kernels::Batch& kept, const Cache& cache) override;

  /// To try another format in its place, while no step is under way and none was recorded.
  Product& product(int block, MatrixRole role) { return weights_.blocks[block][role]; }

 private:
  const Share& share() const { return exchange_.split().own(); }
  size_t element_bytes() const { return size_of(backend_.activation_type()); }
  const StateLayout& layout_in(const Cache& cache) const;
  void* projections_of(const kernels::Batch& batch, int block) const;
  kernels::HyenaOp hyena_of(const kernels::Batch& batch, const Cache& cache, int block) const;
  void embed(const ForwardPass& pass);
  void unembed(const ForwardPass& pass);
  void show_head_the_end(const ForwardPass& pass);
  void project(const ForwardPass& pass, int block);
  void filter(const ForwardPass& pass, const Cache& cache, int block);
  void attend(const ForwardPass& pass, const Cache& cache, int block);
  void mlp(const ForwardPass& pass, int block, Residual& residual);
  void show_channels(const LayerTap& tap, const void* own, int rows, int planes);
  void show_mlp_half(const LayerTap& tap, const kernels::LinearOp& op, Residual& residual);
  void show_product(const LayerTap& tap, kernels::LinearOp op);
  kernels::Norm norm_by(const kernels::DeviceArray<float>& scale) const;
  LayerTap tap(const ForwardPass& pass, int block, std::string_view suffix) const;

  kernels::Backend& backend_;
  Blueprint blueprint_;
  Weights weights_;
  bool by_fft_;
  Role role_;

  Exchange exchange_;
  Residual all_rows_;
  Residual logit_rows_;  // past the last mixer

  // Widths here are those of this rank's share.
  kernels::Memory projected_;  // [rows][projected width], then the MLP's [rows][padded MLP width]
  kernels::Memory mixed_;      // [rows][mixed width]
  /// For each Hyena block, [checked rows][3 * channels]: a checking batch's projections, which commit() reads again.
  std::vector<kernels::Memory> checked_;
  std::vector<kernels::HyenaOp> commits_;
};

}  // namespace replisome::engine
