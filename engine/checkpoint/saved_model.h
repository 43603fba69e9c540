#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "engine/checkpoint/fused_matrices.h"

namespace replisome::engine {

/// A model with some of its fused matrices in a narrow format.
struct ModelToSave {
  const Checkpoint& source;
  std::vector<kernels::WeightFormat> block_formats;
  /// Called once for each narrow matrix. A projection that takes Hopper's FP8 sum is FP8 whatever its block's format.
  std::function<kernels::NarrowMatrix(int block, MatrixRole role)> make;
  /// Whether the Hyena projections take Hopper's FP8 sum. Only then are their scales saved.
  bool hopper_fp8 = false;
};

/// Writes one safetensors file that open_checkpoint() reads without the source. It appears whole or not at all.
void save_model(const ModelToSave& model, const std::filesystem::path& file);

}  // namespace replisome::engine
