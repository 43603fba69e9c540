#pragma once

#include <filesystem>

#include "engine/checkpoint/json_object.h"
#include "engine/checkpoint/llama_config.h"

namespace replisome::engine {

/// Reads Hugging Face's config.json; an absent key means what it means to transformers, but sizes are required.
/// Throws InputError, naming the key, for another architecture or a value that asks for unsupported arithmetic.
LlamaConfig parse_llama_config(const JsonObject& keys);

/// The same, whatever architecture the keys name.
LlamaConfig parse_llama_layers(const JsonObject& keys, std::optional<int> blocks_if_absent = {});

/// With the file's name in each message. It warns of keys that transformers or BioNeMo take differently.
LlamaConfig read_llama_config(const std::filesystem::path& file);

/// JSON from which parse_llama_config() gets all but the frequencies.
std::string config_text(const LlamaConfig& config);

}  // namespace replisome::engine
