#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace replisome::engine {

enum class BlockKind : char { kShort = 'S', kMedium = 'M', kLong = 'L', kAttention = 'A' };

/// The shape of an Evo 2 model. Values that every supported model shares are constants.
struct Evo2Config {
  static constexpr int kVocabulary = 512;
  static constexpr int kInputFilterTaps = 3;
  static constexpr int kShortTaps = 7;
  static constexpr int kMediumTaps = 128;
  static constexpr int kModes = 16;

  std::vector<BlockKind> blocks;
  int width = 0;          // a multiple of 64
  int mlp_width = 0;      // a multiple of 16
  int heads = 0;          // width / heads is 64 or 128
  int short_groups = 0;   // divides width
  int medium_groups = 0;  // divides width
  float eps = 1e-6F;
  float rope_scale = 1;          // positions are divided by it
  int context = 0;               // in tokens
  bool fp8_projections = false;  // as the config says; Arc's say so for the 7Bs too

  int head_size() const { return width / heads; }
  bool operator==(const Evo2Config&) const = default;
};

}  // namespace replisome::engine
