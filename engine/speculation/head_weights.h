#pragma once

#include <array>

#include "engine/checkpoint/head_checkpoint.h"
#include "engine/model/weights.h"

namespace replisome::engine {

/// A head on its device. What a layout lacks is empty.
struct HeadWeights {
  /// Its one block, its last norm, and the embedding and output matrix if it has its own. EAGLE-3's projection is the
  /// part that multiplies the hidden state, and its pre_norm is that state's.
  Weights own;
  kernels::DeviceArray<float> embedding_norm;
  Product from_embedding;  // a part of MTP's eh_proj, or of EAGLE-3's queries, keys and values
  /// MTP's hnorm, and the other part of its eh_proj.
  kernels::DeviceArray<float> hidden_norm;
  Product from_hidden;
  std::array<Product, HeadConfig::kEagle3Inputs> from_inputs;  // the parts of EAGLE-3's fc
  kernels::DeviceArray<int32_t> target_ids;
};

/// `inputs` are the target's blocks that it reads, which count in its hash. Throws InputError.
HeadWeights load_head_weights(const HeadCheckpoint& checkpoint, const std::vector<int>& inputs,
                              kernels::Backend& backend);

}  // namespace replisome::engine
