#include "engine/model/network.h"

#include <algorithm>

#include "engine/model/layer_tap.h"

namespace replisome::engine {
namespace {

using kernels::Destination;
using kernels::LinearOp;
using kernels::Norm;

LinearOp times(const Product& product, LinearOp op) {
  op.matrix = product.matrix.get();
  op.hopper_input_scale = product.hopper_input_scale;
  op.output_scale = product.scale;
  return op;
}

}  // namespace

Network::Network(kernels::Backend& backend, Blueprint blueprint, Weights weights, const StepLimits& limits, bool by_fft,
                 Role role)
    : backend_(backend), blueprint_(std::move(blueprint)), weights_(std::move(weights)), by_fft_(by_fft), role_(role) {
  const auto activations = [&](int rows, int width) {
    return backend.allocate(size_of(backend.activation_type()) * rows * width);
  };
  residual_ = activations(limits.rows, blueprint_.width);
  projected_ = activations(limits.rows, std::max(blueprint_.projected_width(), padded_size(blueprint_.mlp_width)));
  mixed_ = activations(limits.rows, blueprint_.mixed_width());
  selected_ = activations(limits.logit_rows, blueprint_.width);
  for (const BlockKind kind : blueprint_.blocks) {
    const bool keeps = kind != BlockKind::kAttention && limits.checked_rows > 0;
    checked_.push_back(keeps ? activations(limits.checked_rows, 3 * blueprint_.width) : nullptr);
  }
}

const StateLayout& Network::layout_in(const Cache& cache) const {
  return role_ == Role::kDrafter ? *cache.layout().drafter : cache.layout();
}

void* Network::projections_of(const kernels::Batch& batch, int block) const {
  return batch.checking() && checked_[block] ? checked_[block].get() : projected_.get();
}

Norm Network::norm_by(const kernels::DeviceArray<float>& scale) const {
  return {scale.data(), blueprint_.eps, blueprint_.eps_in_root};
}

LayerTap Network::tap(const ForwardPass& pass, int block, std::string_view suffix) const {
  return {backend_, pass.taps, blueprint_.names.block_prefix, block, suffix};
}

void Network::forward(const ForwardPass& pass, const Cache& cache) {
  const LayerNames& names = blueprint_.names;
  const int width = blueprint_.width;
  const int blocks = blueprint_.block_count();
  void* residual = residual_.get();
  int rows = pass.batch.rows;
  backend_.gather({.weights = weights_.embedding.data(),
                   .activations = weights_.fp32_embedding.data(),
                   .indices = pass.tokens,
                   .output = residual,
                   .rows = rows,
                   .width = width});
  tap(pass, -1, names.embedding).show(residual, rows, width);

  for (int block = 0; block < blocks; ++block) {
    if (block == pass.blocks) return;
    if (pass.head != nullptr && pass.head->reads(block)) pass.head->take(block, residual, rows);
    const BlockWeights& weights = weights_.blocks[block];
    const bool attention = blueprint_.blocks[block] == BlockKind::kAttention;
    project(pass, block);
    if (attention) {
      attend(pass, cache, block);
    } else {
      filter(pass, cache, block);
    }
    const LinearOp output = times(weights[MatrixRole::kOutput], {.input = mixed_.get(),
                                                                 .bias = weights.output_bias.data(),
                                                                 .output = residual,
                                                                 .destination = Destination::kResidual,
                                                                 .rows = rows});
    tap(pass, block, attention ? names.attention : ".out_filter_dense").show(output, width);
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
    tap(pass, block, "").show(residual, rows, width);
  }

  if (pass.head != nullptr && pass.head->reads(blocks)) show_head_the_end(pass);
  const Norm norm = norm_by(weights_.norm);
  tap(pass, -1, names.norm).show(kernels::NormOp{residual, norm, nullptr, rows, width});
  backend_.linear(
      times(weights_.head,
            {.input = residual, .norm = norm, .output = pass.logits, .destination = Destination::kFp32, .rows = rows}));
  tap(pass, -1, names.head).show_logits(pass.logits, rows, vocabulary(), logit_padding());
}

/// The head needs every row, and a prompt's have so far skipped the last MLP.
void Network::show_head_the_end(const ForwardPass& pass) {
  const int blocks = blueprint_.block_count();
  const int rows = pass.batch.rows;
  if (pass.logit_rows_in_order) return pass.head->take(blocks, selected_.get(), rows);
  mlp({}, blocks - 1, residual_.get(), rows);
  pass.head->take(blocks, residual_.get(), rows);
}

void Network::commit(const kernels::Batch& kept, const Cache& cache) {
  commits_.clear();
  for (int block = 0; block < blueprint_.block_count(); ++block) {
    if (checked_[block]) commits_.push_back(hyena_of(kept, cache, block));
  }
  if (!commits_.empty()) backend_.commit(commits_);
}

void Network::project(const ForwardPass& pass, int block) {
  const BlockWeights& weights = weights_.blocks[block];
  const Product& projection = weights[MatrixRole::kProjection];
  const int rows = pass.batch.rows;
  const LayerTap pre_norm = tap(pass, block, blueprint_.names.pre_norm);
  if (!projection.matrix) {
    pre_norm.show(kernels::GatherOp{
        .weights = weights.pre_norm_table.data(), .indices = pass.tokens, .rows = rows, .width = blueprint_.width});
    backend_.gather({.weights = weights.projection_table.data(),
                     .indices = pass.tokens,
                     .output = projections_of(pass.batch, block),
                     .rows = rows,
                     .width = 3 * blueprint_.width});
    return;
  }
  const Norm norm = norm_by(weights.pre_norm);
  pre_norm.show(kernels::NormOp{residual_.get(), norm, nullptr, rows, blueprint_.width});
  backend_.linear(times(
      projection, {.input = residual_.get(), .norm = norm, .output = projections_of(pass.batch, block), .rows = rows}));
}

kernels::HyenaOp Network::hyena_of(const kernels::Batch& batch, const Cache& cache, int block) const {
  const FilterWeights& filter = weights_.blocks[block].filter;
  const BlockKind kind = blueprint_.blocks[block];
  const StateLayout::Layer& layer = layout_in(cache).layers[block];
  return {.batch = batch,
          .projections = projections_of(batch, block),
          .filter = {.input_taps = filter.input_taps.data(),
                     .taps = filter.taps.data(),
                     .tap_count = tap_count(kind),
                     .poles = filter.poles.data(),
                     .residues = filter.residues.data(),
                     .skip = filter.skip.data()},
          .slots = cache.view(layer),
          .layout = layer.strip,
          .output = mixed_.get(),
          .width = blueprint_.width,
          .by_fft = by_fft_ && kind != BlockKind::kShort && !batch.checking()};
}

void Network::filter(const ForwardPass& pass, const Cache& cache, int block) {
  const int rows = pass.batch.rows;
  tap(pass, block, ".projections").show(projected_.get(), rows, 3 * blueprint_.width, true);
  backend_.hyena(hyena_of(pass.batch, cache, block));
  tap(pass, block, ".filter").show(mixed_.get(), rows, blueprint_.width);
}

void Network::attend(const ForwardPass& pass, const Cache& cache, int block) {
  const StateLayout& layout = layout_in(cache);
  const int head_size = layout.head_size;
  backend_.attention({.batch = pass.batch,
                      .qkv = projected_.get(),
                      .frequencies = weights_.blocks[block].frequencies.data(),
                      .position_scale = blueprint_.rope_scale,
                      .pages = cache.view(layout.layers[block]),
                      .output = mixed_.get(),
                      .heads = blueprint_.heads,
                      .kv_heads = blueprint_.kv_heads,
                      .head_size = head_size,
                      .unpadded_head_size = blueprint_.head_size == head_size ? 0 : blueprint_.head_size,
                      .fp8_pages = layout.fp8_pages});
}

void Network::mlp(const ForwardPass& pass, int block, void* residual, int rows) {
  const LayerNames& names = blueprint_.names;
  const BlockWeights& weights = weights_.blocks[block];
  const Norm norm = norm_by(weights.post_norm);
  const auto gated = [&](kernels::Gate gate) {
    return times(weights[MatrixRole::kMlpIn],
                 {.input = residual, .norm = norm, .gate = gate, .output = projected_.get(), .rows = rows});
  };
  const int mlp_width = blueprint_.mlp_width;
  const int padding = padded_size(mlp_width) - mlp_width;
  tap(pass, block, names.post_norm).show(kernels::NormOp{residual, norm, nullptr, rows, blueprint_.width});
  tap(pass, block, names.mlp_gate).show(gated(kernels::Gate::kFirst), mlp_width, padding);
  tap(pass, block, names.mlp_up).show(gated(kernels::Gate::kSecond), mlp_width, padding);
  backend_.linear(gated(block == 0 ? blueprint_.first_gate : blueprint_.gate));
  const LinearOp output =
      times(weights[MatrixRole::kMlpOut],
            {.input = projected_.get(), .output = residual, .destination = Destination::kResidual, .rows = rows});
  tap(pass, block, names.mlp_down).show(output, blueprint_.width);
  tap(pass, block, ".mlp").show(output, blueprint_.width);
  backend_.linear(output);
}

}  // namespace replisome::engine
