#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/checkpoint/evo2_config.h"

namespace replisome::engine {

enum class TensorRole : uint8_t {
  kEmbedding,
  kNormScale,
  kLinear,  // a matrix or a filter; the last axis is summed over
  kBias,    // and the filters' D
  kLogPoles,
  kResidues,
  kRopeFrequencies,
};

struct TensorSpec {
  std::string name;
  std::vector<int64_t> shape;
  TensorRole role = TensorRole::kLinear;
};

/// Every tensor of a model, under the reference's names.
std::vector<TensorSpec> tensor_manifest(const Evo2Config& config);

}  // namespace replisome::engine
