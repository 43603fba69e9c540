#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "engine/checkpoint/json_object.h"
#include "engine/checkpoint/llama_config.h"

namespace replisome::engine {

enum class HeadLayout : uint8_t { kMtp, kEagle3 };

constexpr std::string_view name_of(HeadLayout layout) { return layout == HeadLayout::kMtp ? "mtp" : "eagle3"; }

struct HeadConfig {
  static constexpr int kVersion = 1;
  static constexpr int kEagle3Inputs = 3;

  HeadLayout layout = HeadLayout::kEagle3;
  LlamaConfig layer;                 // one block, with the target's width and vocabulary
  int draft_vocabulary = 0;          // the ids that it can draft
  std::optional<int> target_blocks;  // published heads do not say
  /// The target's blocks whose inputs EAGLE-3 reads, in the order of fc's columns. Empty for the usual ones.
  std::optional<std::array<int, kEagle3Inputs>> inputs;
};

/// Whether a config.json is a head's, even one that parse_head_config() refuses.
bool is_head_config(const std::filesystem::path& file);

/// Throws InputError, naming the key, for a newer version or a variant with other arithmetic.
HeadConfig parse_head_config(const JsonObject& keys);

}  // namespace replisome::engine
