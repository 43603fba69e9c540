#include <fmt/core.h>

#include "engine/model/weight_loader.h"

namespace replisome::engine {

kernels::DeviceArray<float> load_llama_frequencies(WeightLoader& loader, const LlamaConfig& config) {
  loader.note<int>({config.blocks, config.width, config.mlp_width, config.heads, config.kv_heads, config.head_size,
                    config.vocabulary, int{config.tied_head}, int{config.interleaved_pairs}});
  loader.note<float>({config.eps});
  loader.note(config.frequencies);
  std::vector<float> padded_frequencies = config.frequencies;
  padded_frequencies.resize(padded_head_size(config.head_size) / 2);
  return loader.upload(padded_frequencies);
}

BlockWeights load_llama_block(WeightLoader& loader, int index, const kernels::DeviceArray<float>& frequencies) {
  const auto norm = [&](const char* name) {
    return loader.upload(loader.read_widened(fmt::format("model.layers.{}.{}.weight", index, name)));
  };
  BlockWeights block;
  block.pre_norm = norm("input_layernorm");
  block.post_norm = norm("post_attention_layernorm");
  block.frequencies = frequencies;
  for (const MatrixRole role : kMatrixRoles) block[role] = loader.product(index, role);
  return block;
}

Weights load_llama_ends(WeightLoader& loader, const LlamaConfig& config) {
  Weights weights;
  const std::string embedding = "model.embed_tokens.weight";
  const std::string head = config.tied_head ? embedding : "lm_head.weight";
  if (loader.keeps_fp32()) {
    weights.fp32_embedding = loader.upload_embedding(loader.read_exact(embedding));
    weights.head = loader.pack_head(loader.read_exact(head));
  } else {
    weights.embedding = loader.upload_embedding(loader.read(embedding));
    weights.head = loader.pack_head(loader.read(head));
  }
  return weights;
}

Weights load_llama_weights(WeightLoader& loader, const LlamaConfig& config) {
  const kernels::DeviceArray<float> frequencies = load_llama_frequencies(loader, config);
  Weights weights = load_llama_ends(loader, config);
  for (int index = 0; index < config.blocks; ++index) {
    weights.blocks.push_back(load_llama_block(loader, index, frequencies));
  }
  weights.norm = loader.upload(loader.read_widened("model.norm.weight"));
  return weights;
}

}  // namespace replisome::engine
