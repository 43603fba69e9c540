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
                 Role role, kernels::Collective* collective)
    : backend_(backend),
      blueprint_(std::move(blueprint)),
      weights_(std::move(weights)),
      by_fft_(by_fft),
      role_(role),
      exchange_(backend, weights_.split, collective,
                exchange_bytes(blueprint_, weights_.split, limits, backend.activation_type())),
      all_rows_(backend, exchange_, limits.rows, blueprint_.width),
      logit_rows_(backend, exchange_, limits.logit_rows, blueprint_.width) {
  const auto activations = [&](int rows, int width) { return backend.allocate(element_bytes() * rows * width); };
  int projected = share().mlp.count;
  int mixed = 0;
  for (int block = 0; block < blueprint_.block_count(); ++block) {
    const int projections = cut_of(blueprint_, share(), block, MatrixRole::kProjection).row_count();
    projected = std::max(projected, projections);
    mixed = std::max(mixed, cut_of(blueprint_, share(), block, MatrixRole::kOutput).inputs.count);
    const bool keeps = blueprint_.blocks[block] != BlockKind::kAttention && limits.checked_rows > 0;
    checked_.push_back(keeps ? activations(limits.checked_rows, projections) : nullptr);
  }
  projected_ = activations(limits.rows, projected);
  mixed_ = activations(limits.rows, mixed);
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
  const int width = blueprint_.width;
  const int blocks = blueprint_.block_count();
  embed(pass);
  Residual* residual = &all_rows_;
  for (int block = 0; block < blocks; ++block) {
    if (block == pass.blocks) return;
    if (pass.head != nullptr && pass.head->reads(block)) pass.head->take(block, all_rows_.settled(), pass.batch.rows);
    const BlockWeights& weights = weights_.blocks[block];
    const bool attention = blueprint_.blocks[block] == BlockKind::kAttention;
    project(pass, block);
    if (attention) {
      attend(pass, cache, block);
    } else {
      filter(pass, cache, block);
    }
    const LinearOp output = times(weights[MatrixRole::kOutput],
                                  {.input = mixed_.get(), .bias = weights.output_bias.data(), .rows = pass.batch.rows});
    show_product(tap(pass, block, attention ? blueprint_.names.attention : ".out_filter_dense"), output);
    all_rows_.add(output);

    if (block + 1 == blocks) {  // no state depends on what follows
      backend_.gather({.activations = all_rows_.settled(),
                       .indices = pass.logit_rows,
                       .output = logit_rows_.begin(pass.logit_count, pass.taps != nullptr),
                       .rows = pass.logit_count,
                       .width = width});
      residual = &logit_rows_;
    }
    mlp(pass, block, *residual);
    tap(pass, block, "").show(residual->watched(), residual->rows(), width);
  }
  if (pass.head != nullptr ? pass.head->reads(blocks) : pass.head_elsewhere) show_head_the_end(pass);
  unembed(pass);
}

void Network::embed(const ForwardPass& pass) {
  const int rows = pass.batch.rows;
  void* const residual = all_rows_.begin(rows, pass.taps != nullptr);
  exchange_.join(&Share::embedding, element_bytes(), rows, residual, [&](int first, int count, void* to) {
    backend_.gather({.weights = weights_.embedding.data(),
                     .activations = weights_.fp32_embedding.data(),
                     .indices = pass.tokens + first,
                     .output = to,
                     .rows = count,
                     .width = share().embedding.count});
  });
  tap(pass, -1, blueprint_.names.embedding).show(residual, rows, blueprint_.width);
}

void Network::unembed(const ForwardPass& pass) {
  const int rows = pass.logit_count;
  const Norm norm = norm_by(weights_.norm);
  tap(pass, -1, blueprint_.names.norm)
      .show(kernels::NormOp{logit_rows_.watched(), norm, nullptr, rows, blueprint_.width});
  exchange_.join(&Share::vocabulary, sizeof(float), rows, pass.logits, [&](int first, int count, void* to) {
    logit_rows_.feed(
        times(weights_.head, {.norm = norm, .output = to, .destination = Destination::kFp32, .rows = count}), first);
  });
  tap(pass, -1, blueprint_.names.head).show_logits(pass.logits, rows, vocabulary(), logit_padding());
}

/// The head needs every row, and a prompt's have so far skipped the last MLP.
void Network::show_head_the_end(const ForwardPass& pass) {
  const int blocks = blueprint_.block_count();
  const void* end = logit_rows_.settled();
  if (!pass.logit_rows_in_order) {
    mlp({}, blocks - 1, all_rows_);
    end = all_rows_.settled();
  }
  if (pass.head != nullptr) pass.head->take(blocks, end, pass.batch.rows);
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
                     .width = 3 * share().channels.count});
    return;
  }
  const Norm norm = norm_by(weights.pre_norm);
  pre_norm.show(kernels::NormOp{all_rows_.watched(), norm, nullptr, rows, blueprint_.width});
  all_rows_.feed(times(projection, {.norm = norm, .output = projections_of(pass.batch, block), .rows = rows}));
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
          .width = share().channels.count,
          .by_fft = by_fft_ && kind != BlockKind::kShort && !batch.checking()};
}

void Network::filter(const ForwardPass& pass, const Cache& cache, int block) {
  const int rows = pass.batch.rows;
  show_channels(tap(pass, block, ".projections"), projected_.get(), rows, 3);
  backend_.hyena(hyena_of(pass.batch, cache, block));
  show_channels(tap(pass, block, ".filter"), mixed_.get(), rows, 1);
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
                      .heads = share().heads.count,
                      .kv_heads = share().kv_heads.count,
                      .head_size = head_size,
                      .unpadded_head_size = blueprint_.head_size == head_size ? 0 : blueprint_.head_size,
                      .fp8_pages = layout.fp8_pages});
}

void Network::mlp(const ForwardPass& pass, int block, Residual& residual) {
  const LayerNames& names = blueprint_.names;
  const BlockWeights& weights = weights_.blocks[block];
  const int rows = residual.rows();
  const Norm norm = norm_by(weights.post_norm);
  const auto gated = [&](kernels::Gate gate) {
    return times(weights[MatrixRole::kMlpIn], {.norm = norm, .gate = gate, .output = projected_.get(), .rows = rows});
  };
  tap(pass, block, names.post_norm).show(kernels::NormOp{residual.watched(), norm, nullptr, rows, blueprint_.width});
  show_mlp_half(tap(pass, block, names.mlp_gate), gated(kernels::Gate::kFirst), residual);
  show_mlp_half(tap(pass, block, names.mlp_up), gated(kernels::Gate::kSecond), residual);
  residual.feed(gated(block == 0 ? blueprint_.first_gate : blueprint_.gate));
  const LinearOp output = times(weights[MatrixRole::kMlpOut], {.input = projected_.get(), .rows = rows});
  show_product(tap(pass, block, names.mlp_down), output);
  show_product(tap(pass, block, ".mlp"), output);
  residual.add(output);
}

/// `own` is [rows][planes][this rank's channels].
void Network::show_channels(const LayerTap& tap, const void* own, int rows, int planes) {
  const size_t line = element_bytes() * share().channels.count;
  tap.show({.rows = rows, .width = planes * blueprint_.width, .in_three_planes = planes == 3}, [&](void* room) {
    exchange_.join(&Share::channels, element_bytes(), rows * planes, room, [&](int first, int count, void* to) {
      backend_.queue_copy(to, static_cast<const std::byte*>(own) + first * line, count * line);
    });
  });
}

void Network::show_mlp_half(const LayerTap& tap, const LinearOp& op, Residual& residual) {
  const int width = blueprint_.mlp_width;
  tap.show({.rows = op.rows, .width = width, .padding = padded_size(width) - width}, [&](void* room) {
    exchange_.join(&Share::mlp, element_bytes(), op.rows, room, [&](int first, int count, void* to) {
      LinearOp some = op;
      some.output = to;
      some.rows = count;
      residual.feed(some, first);
    });
  });
}

/// Without the residual.
void Network::show_product(const LayerTap& tap, LinearOp op) {
  tap.show({.rows = op.rows, .width = blueprint_.width}, [&](void* room) {
    op.output = room;
    exchange_.whole_product(op, blueprint_.width);
  });
}

}  // namespace replisome::engine
