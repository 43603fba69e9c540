#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/model/precision_plan.h"
#include "engine/model/split.h"
#include "kernels/device_array.h"

namespace replisome::engine {

/// A matrix, and what a LinearOp must say of it.
struct Product {
  std::unique_ptr<kernels::Matrix> matrix;
  float scale = 1;
  std::optional<float> hopper_input_scale;
};

/// In the layout of kernels::HyenaFilter. What a kind of block lacks is empty.
struct FilterWeights {
  kernels::DeviceArray<float> input_taps;
  kernels::DeviceArray<kernels::Bf16> taps;
  kernels::DeviceArray<float> poles;
  kernels::DeviceArray<float> residues;
  kernels::DeviceArray<float> skip;
};

struct BlockWeights {
  std::array<Product, kMatrixRoles.size()> products;
  kernels::DeviceArray<float> pre_norm;
  /// These two stand in for the projection of a block 0 in Hopper's FP8, which has no matrix.
  kernels::DeviceArray<kernels::Bf16> pre_norm_table;    // [token][width]
  kernels::DeviceArray<kernels::Bf16> projection_table;  // [token][3 * channels]
  FilterWeights filter;
  kernels::DeviceArray<float> frequencies;
  kernels::DeviceArray<kernels::Bf16> output_bias;  // empty in a Llama
  kernels::DeviceArray<float> post_norm;

  Product& operator[](MatrixRole role) { return products[static_cast<size_t>(role)]; }
  const Product& operator[](MatrixRole role) const { return products[static_cast<size_t>(role)]; }
};

/// A rank's share of a model's. Norms and biases are whole.
struct Weights {
  Split split;
  kernels::DeviceArray<kernels::Bf16> embedding;
  kernels::DeviceArray<float> fp32_embedding;  // in its place, for a Llama in fp32
  std::vector<BlockWeights> blocks;
  kernels::DeviceArray<float> norm;
  Product head;

  uint64_t hash = 0;  // of the shape, every value and the FP8 mode, whatever the file, device and split
  size_t bytes = 0;
  size_t table_bytes = 0;  // of `bytes`, those of which a step reads only its tokens' rows
};

struct LoadingRank {
  int ranks = 1;
  int rank = 0;
  std::function<void()> on_matrix;  // may throw, to end the load
};

/// Holds one fused matrix at a time beside the packed weights. A rank reads each whole, since the hash and a narrow
/// format's scales are the whole model's, and keeps its share. Throws InputError.
Weights load_weights(const Checkpoint& checkpoint, kernels::Backend& backend, const PrecisionPlan& plan, int threads,
                     LoadingRank rank = {});

/// The embedding and the output head alone, whole.
Weights load_ends(const Checkpoint& checkpoint, kernels::Backend& backend, const PrecisionPlan& plan);

}  // namespace replisome::engine
