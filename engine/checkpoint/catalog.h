#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/checkpoint/evo2_config.h"
#include "engine/checkpoint/llama_config.h"

namespace replisome::engine {

struct NamedConfig {
  std::string name;
  Evo2Config config;
};

/// The models that Arc Institute has released.
const std::vector<NamedConfig>& released_models();

/// Null for any other name.
const NamedConfig* find_released_model(std::string_view name);

/// For messages: "evo2_1b_base, evo2_7b_base, ...".
std::string released_model_names();

/// The shapes of some released Llamas, by the names that follow "random:".
const std::map<std::string, LlamaConfig>& llama_shapes();

/// Of a model that is installed with the program. Throws InputError.
std::filesystem::path shipped_folder(const std::string& name);

}  // namespace replisome::engine
