#include "engine/speculation/head_network.h"

#include <algorithm>

namespace replisome::engine {

using kernels::Destination;

HeadNetwork::HeadNetwork(kernels::Backend& backend, const HeadConfig& config, std::vector<int> inputs,
                         HeadWeights weights, const Weights& target, const StepLimits& limits)
    : backend_(backend),
      layer_(blueprint_of(config.layer)),
      mtp_(config.layout == HeadLayout::kMtp),
      inputs_(std::move(inputs)),
      weights_(std::move(weights)),
      output_matrix_((mtp_ ? target : weights_.own).head.matrix.get()) {
  if (weights_.own.embedding.size() == 0) {
    weights_.own.embedding = target.embedding;
    weights_.own.fp32_embedding = target.fp32_embedding;
  }
  const size_t rows = limits.rows;
  const size_t sequences = limits.sequences;
  const auto activations = [&](size_t count) { return backend.allocate(size_of(backend.activation_type()) * count); };
  taken_ = activations(rows * layer_.width);
  if (mtp_) hidden_ = activations(sequences * layer_.width);
  embedded_ = activations(rows * layer_.width);
  residual_ = activations((mtp_ ? rows : sequences) * layer_.width);
  projected_ = activations(std::max(rows * layer_.projected_width(), sequences * padded_size(layer_.mlp_width)));
  mixed_ = activations(sequences * layer_.mixed_width());
  // What stays for an id that it cannot draft. The sampler gives up on a row with an infinite logit.
  constexpr float kUndrafted = -1e4F;
  logits_ = {backend, std::vector(sequences * padded_size(layer_.vocabulary), kUndrafted)};
  if (weights_.target_ids.size() > 0) own_logits_ = {backend, sequences * padded_size(config.draft_vocabulary)};
}

kernels::Norm HeadNetwork::norm_by(const kernels::DeviceArray<float>& scale) const {
  return {.scale = scale.data(), .eps_in_root = layer_.eps_in_root};
}

bool HeadNetwork::reads(int block) const { return std::find(inputs_.begin(), inputs_.end(), block) != inputs_.end(); }

void HeadNetwork::take(int block, const void* residual, int rows) {
  if (mtp_) return backend_.norm({residual, norm_by(weights_.hidden_norm), taken_.get(), rows, layer_.width});
  const size_t first = std::min_element(inputs_.begin(), inputs_.end()) - inputs_.begin();
  for (size_t part = 0; part < inputs_.size(); ++part) {
    if (inputs_[part] != block) continue;
    backend_.linear({.input = residual,
                     .matrix = weights_.from_inputs[part].matrix.get(),
                     .output = taken_.get(),
                     .destination = part == first ? Destination::kActivations : Destination::kResidual,
                     .rows = rows});
  }
}

void HeadNetwork::follow(const kernels::Batch& batch, const int32_t* next_tokens, const Cache& cache) {
  project(taken_.get(), next_tokens, batch.rows);
  attend(batch, cache, true);
}

const float* HeadNetwork::predict(const kernels::Batch& batch, const int32_t* tokens, const int32_t* rows,
                                  const Cache& cache) {
  const BlockWeights& block = weights_.own.blocks.front();
  const int count = batch.rows;
  void* residual = residual_.get();
  void* hidden = mtp_ ? hidden_.get() : residual;
  if (rows != nullptr) {
    backend_.gather(
        {.activations = taken_.get(), .indices = rows, .output = hidden, .rows = count, .width = layer_.width});
  } else if (mtp_) {
    backend_.norm({residual, norm_by(weights_.hidden_norm), hidden, count, layer_.width});
  }
  const auto add_to_residual = [&](MatrixRole role, const void* input) {
    backend_.linear({.input = input,
                     .matrix = block[role].matrix.get(),
                     .output = residual,
                     .destination = Destination::kResidual,
                     .rows = count});
  };
  project(hidden, tokens, count);
  attend(batch, cache, false);
  add_to_residual(MatrixRole::kOutput, mixed_.get());
  backend_.linear({.input = residual,
                   .norm = norm_by(block.post_norm),
                   .matrix = block[MatrixRole::kMlpIn].matrix.get(),
                   .gate = layer_.gate,
                   .output = projected_.get(),
                   .rows = count});
  add_to_residual(MatrixRole::kMlpOut, projected_.get());
  make_logits(count);
  return logits_.data();
}

void HeadNetwork::project(const void* hidden, const int32_t* tokens, int rows) {
  const BlockWeights& block = weights_.own.blocks.front();
  const auto add_embedding = [&](void* output) {
    backend_.linear({.input = embedded_.get(),
                     .norm = norm_by(weights_.embedding_norm),
                     .matrix = weights_.from_embedding.matrix.get(),
                     .output = output,
                     .destination = Destination::kResidual,
                     .rows = rows});
  };
  backend_.gather({.weights = weights_.own.embedding.data(),
                   .activations = weights_.own.fp32_embedding.data(),
                   .indices = tokens,
                   .output = embedded_.get(),
                   .rows = rows,
                   .width = layer_.width});
  if (mtp_) {
    backend_.linear(
        {.input = hidden, .matrix = weights_.from_hidden.matrix.get(), .output = residual_.get(), .rows = rows});
    add_embedding(residual_.get());
  }
  backend_.linear({.input = mtp_ ? residual_.get() : hidden,
                   .norm = norm_by(block.pre_norm),
                   .matrix = block[MatrixRole::kProjection].matrix.get(),
                   .output = projected_.get(),
                   .rows = rows});
  if (!mtp_) add_embedding(projected_.get());
}

void HeadNetwork::attend(const kernels::Batch& batch, const Cache& cache, bool store_only) {
  const StateLayout& layout = *cache.layout().drafter;
  backend_.attention({.batch = batch,
                      .qkv = projected_.get(),
                      .frequencies = weights_.own.blocks.front().frequencies.data(),
                      .pages = cache.view(layout.layers.front()),
                      .output = store_only ? nullptr : mixed_.get(),
                      .heads = layer_.heads,
                      .kv_heads = layer_.kv_heads,
                      .head_size = layout.head_size,
                      .unpadded_head_size = layer_.head_size == layout.head_size ? 0 : layer_.head_size,
                      .fp8_pages = layout.fp8_pages,
                      .store_only = store_only});
}

void HeadNetwork::make_logits(int rows) {
  const auto own_ids = static_cast<int>(weights_.target_ids.size());
  backend_.linear({.input = residual_.get(),
                   .norm = norm_by(weights_.own.norm),
                   .matrix = output_matrix_,
                   .output = own_ids == 0 ? logits_.data() : own_logits_.data(),
                   .destination = Destination::kFp32,
                   .rows = rows});
  if (own_ids == 0) return;
  backend_.spread({.input = own_logits_.data(),
                   .ids = weights_.target_ids.data(),
                   .output = logits_.data(),
                   .rows = rows,
                   .count = own_ids,
                   .input_stride = padded_size(own_ids),
                   .output_stride = padded_size(layer_.vocabulary)});
}

}  // namespace replisome::engine
