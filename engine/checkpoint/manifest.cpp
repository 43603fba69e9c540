#include "engine/checkpoint/manifest.h"

namespace replisome::engine {
namespace {

std::vector<TensorSpec> mixer_tensors(const Evo2Config& config, BlockKind kind) {
  const int64_t width = config.width;
  if (kind == BlockKind::kAttention) {
    return {{"inner_mha_cls.Wqkv.weight", {3 * width, width}},
            {"inner_mha_cls.rotary_emb.inv_freq", {config.head_size() / 2}, TensorRole::kRopeFrequencies},
            {"inner_mha_cls.out_proj.weight", {width, width}},
            {"inner_mha_cls.out_proj.bias", {width}, TensorRole::kBias}};
  }
  std::vector<TensorSpec> tensors{{"projections.weight", {3 * width, width}},
                                  {"filter.short_filter_weight", {3 * width, 1, Evo2Config::kInputFilterTaps}},
                                  {"out_filter_dense.weight", {width, width}},
                                  {"out_filter_dense.bias", {width}, TensorRole::kBias}};
  if (kind == BlockKind::kShort) {
    tensors.push_back({"filter.h", {config.short_groups, 1, Evo2Config::kShortTaps}});
    return tensors;
  }
  tensors.push_back({"filter.D", {width}, TensorRole::kBias});
  if (kind == BlockKind::kMedium) {
    tensors.push_back({"filter.h", {config.medium_groups, 1, Evo2Config::kMediumTaps}});
  } else {
    tensors.push_back({"filter.log_poles", {width, Evo2Config::kModes, 1}, TensorRole::kLogPoles});
    tensors.push_back({"filter.residues", {width, Evo2Config::kModes}, TensorRole::kResidues});
  }
  return tensors;
}

}  // namespace

std::vector<TensorSpec> tensor_manifest(const Evo2Config& config) {
  const int64_t width = config.width;
  std::vector<TensorSpec> manifest{{"embedding_layer.weight", {Evo2Config::kVocabulary, width}, TensorRole::kEmbedding},
                                   {"norm.scale", {width}, TensorRole::kNormScale}};
  for (size_t block = 0; block < config.blocks.size(); ++block) {
    std::vector<TensorSpec> tensors = mixer_tensors(config, config.blocks[block]);
    tensors.insert(tensors.end(), {{"pre_norm.scale", {width}, TensorRole::kNormScale},
                                   {"post_norm.scale", {width}, TensorRole::kNormScale},
                                   {"mlp.l1.weight", {config.mlp_width, width}},
                                   {"mlp.l2.weight", {config.mlp_width, width}},
                                   {"mlp.l3.weight", {width, config.mlp_width}}});
    for (TensorSpec& tensor : tensors) {
      tensor.name = "blocks." + std::to_string(block) + "." + tensor.name;
      manifest.push_back(std::move(tensor));
    }
  }
  return manifest;
}

}  // namespace replisome::engine
