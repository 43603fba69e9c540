#include "engine/model/evo2.h"

#include <algorithm>

#include "engine/model/layer_tap.h"

namespace replisome::engine {

using kernels::Destination;
using kernels::Norm;

StateLayout evo2_state_layout(const Evo2Config& config, kernels::ElementType type) {
  StateLayout layout{.type = type, .width = config.width, .kv_heads = config.heads, .head_size = config.head_size()};
  for (const BlockKind kind : config.blocks) {
    if (kind == BlockKind::kAttention) {
      layout.add_attention();
    } else {
      layout.add_hyena(tap_count(kind));
    }
  }
  return layout;
}

Evo2::Evo2(kernels::Backend& backend, Evo2Config config, Evo2Weights weights, const StepLimits& limits, bool by_fft)
    : backend_(backend), config_(std::move(config)), weights_(std::move(weights)), by_fft_(by_fft) {
  const auto activations = [&](int rows, int width) {
    return backend.allocate(size_of(backend.activation_type()) * rows * width);
  };
  residual_ = activations(limits.rows, config_.width);
  projected_ = activations(limits.rows, std::max(3 * config_.width, config_.mlp_width));
  mixed_ = activations(limits.rows, config_.width);
  selected_ = activations(limits.logit_rows, config_.width);
}

void Evo2::forward(const ForwardPass& pass, const Cache& cache) {
  const int width = config_.width;
  const int blocks = static_cast<int>(config_.blocks.size());
  void* residual = residual_.get();
  int rows = pass.batch.rows;
  backend_.gather(
      {.weights = weights_.embedding.data(), .indices = pass.tokens, .output = residual, .rows = rows, .width = width});

  for (int block = 0; block < blocks; ++block) {
    const bool attention = config_.blocks[block] == BlockKind::kAttention;
    project(pass, block);
    if (attention) {
      attend(pass, cache, block);
    } else {
      filter(pass, cache, block);
    }
    const kernels::LinearOp output{.input = mixed_.get(),
                                   .matrix = weights_.blocks[block].output.get(),
                                   .bias = weights_.blocks[block].output_bias.data(),
                                   .output = residual,
                                   .destination = Destination::kResidual,
                                   .rows = rows};
    LayerTap(backend_, pass.observer, block, attention ? ".inner_mha_cls" : ".out_filter_dense").show(output, width);
    backend_.linear(output);

    if (block + 1 == blocks) {  // no state depends on what follows
      rows = pass.logit_count;
      backend_.gather({.activations = residual,
                       .indices = pass.logit_rows,
                       .output = selected_.get(),
                       .rows = rows,
                       .width = width});
      residual = selected_.get();
    }
    mlp(pass, block, residual, rows);
    LayerTap(backend_, pass.observer, block, "").show(residual, rows, width);
  }

  const Norm norm{weights_.norm.data(), config_.eps};
  LayerTap(backend_, pass.observer, -1, "norm").show(kernels::NormOp{residual, norm, nullptr, rows, width});
  backend_.linear({.input = residual,
                   .norm = norm,
                   .matrix = weights_.head.get(),
                   .output = pass.logits,
                   .destination = Destination::kFp32,
                   .rows = rows});
}

void Evo2::project(const ForwardPass& pass, int block) {
  const BlockWeights& weights = weights_.blocks[block];
  const int rows = pass.batch.rows;
  const LayerTap pre_norm(backend_, pass.observer, block, ".pre_norm");
  if (!weights.projection) {
    pre_norm.show(kernels::GatherOp{
        .weights = weights.pre_norm_table.data(), .indices = pass.tokens, .rows = rows, .width = config_.width});
    backend_.gather({.weights = weights.projection_table.data(),
                     .indices = pass.tokens,
                     .output = projected_.get(),
                     .rows = rows,
                     .width = 3 * config_.width});
    return;
  }
  const Norm norm{weights.pre_norm.data(), config_.eps};
  pre_norm.show(kernels::NormOp{residual_.get(), norm, nullptr, rows, config_.width});
  backend_.linear({.input = residual_.get(),
                   .norm = norm,
                   .matrix = weights.projection.get(),
                   .hopper_input_scale = weights.hopper_input_scale,
                   .output_scale = weights.projection_scale,
                   .output = projected_.get(),
                   .rows = rows});
}

void Evo2::filter(const ForwardPass& pass, const Cache& cache, int block) {
  const FilterWeights& filter = weights_.blocks[block].filter;
  const BlockKind kind = config_.blocks[block];
  const int rows = pass.batch.rows;
  LayerTap(backend_, pass.observer, block, ".projections").show_interleaved(projected_.get(), rows, config_.width);
  backend_.hyena({.batch = pass.batch,
                  .projections = projected_.get(),
                  .filter = {.input_taps = filter.input_taps.data(),
                             .taps = filter.taps.data(),
                             .tap_count = tap_count(kind),
                             .poles = filter.poles.data(),
                             .residues = filter.residues.data(),
                             .skip = filter.skip.data()},
                  .slots = cache.view(block),
                  .layout = cache.layout().layers[block].strip,
                  .output = mixed_.get(),
                  .width = config_.width,
                  .by_fft = by_fft_ && kind != BlockKind::kShort});
  LayerTap(backend_, pass.observer, block, ".filter").show(mixed_.get(), rows, config_.width);
}

void Evo2::attend(const ForwardPass& pass, const Cache& cache, int block) {
  backend_.attention({.batch = pass.batch,
                      .qkv = projected_.get(),
                      .frequencies = weights_.blocks[block].frequencies.data(),
                      .position_scale = config_.rope_scale,
                      .pages = cache.view(block),
                      .output = mixed_.get(),
                      .heads = config_.heads,
                      .kv_heads = config_.heads,
                      .head_size = config_.head_size()});
}

void Evo2::mlp(const ForwardPass& pass, int block, void* residual, int rows) {
  const BlockWeights& weights = weights_.blocks[block];
  backend_.linear({.input = residual,
                   .norm = Norm{weights.post_norm.data(), config_.eps},
                   .matrix = weights.mlp_in.get(),
                   .gate = block == 0 ? kernels::Gate::kGelu : kernels::Gate::kProduct,
                   .output = projected_.get(),
                   .rows = rows});
  const kernels::LinearOp output{.input = projected_.get(),
                                 .matrix = weights.mlp_out.get(),
                                 .output = residual,
                                 .destination = Destination::kResidual,
                                 .rows = rows};
  LayerTap(backend_, pass.observer, block, ".mlp.l3").show(output, config_.width);
  backend_.linear(output);
}

}  // namespace replisome::engine
