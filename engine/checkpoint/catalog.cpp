#include "engine/checkpoint/catalog.h"

namespace replisome::engine {
namespace {

Evo2Config released_shape(int width, size_t blocks, int mlp_width, int groups, float rope_scale, int context) {
  constexpr std::string_view kLayout = "SMLASMLSMLASMLSMLASMLSMLASMLSMLASMLASMLSMLASMLSMLA";
  constexpr int kHeadSize = 128;
  Evo2Config config{.width = width,
                    .mlp_width = mlp_width,
                    .heads = width / kHeadSize,
                    .short_groups = groups,
                    .medium_groups = groups,
                    .rope_scale = rope_scale,
                    .context = context,
                    .fp8_projections = true};
  for (const char kind : kLayout.substr(0, blocks)) config.blocks.push_back(static_cast<BlockKind>(kind));
  return config;
}

}  // namespace

const std::vector<NamedConfig>& released_models() {
  static const std::vector<NamedConfig> models{
      {"evo2_1b_base", released_shape(1920, 25, 5120, 128, 1, 8192)},
      {"evo2_7b_base", released_shape(4096, 32, 11008, 256, 1, 32768)},
      {"evo2_7b_262k", released_shape(4096, 32, 11008, 256, 32, 262144)},
      {"evo2_7b", released_shape(4096, 32, 11264, 256, 128, 1048576)},
      {"evo2_20b", released_shape(8192, 24, 22528, 512, 128, 1048576)},
      {"evo2_40b_base", released_shape(8192, 50, 21888, 512, 1, 8192)},
      {"evo2_40b", released_shape(8192, 50, 22528, 512, 128, 1048576)},
  };
  return models;
}

const NamedConfig* find_released_model(std::string_view name) {
  for (const NamedConfig& model : released_models()) {
    if (model.name == name) return &model;
  }
  return nullptr;
}

std::string released_model_names() {
  std::string names;
  for (const NamedConfig& model : released_models()) names += (names.empty() ? "" : ", ") + model.name;
  return names;
}

}  // namespace replisome::engine
