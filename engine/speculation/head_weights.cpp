#include "engine/speculation/head_weights.h"

#include <utility>

#include "engine/model/weight_loader.h"

namespace replisome::engine {

HeadWeights load_head_weights(const HeadCheckpoint& checkpoint, const std::vector<int>& inputs,
                              kernels::Backend& backend) {
  const HeadConfig& config = checkpoint.head();
  constexpr size_t kBlocks = HeadCheckpoint::kEmbeddingBlock + 1;
  const PrecisionPlan in_bf16{.formats = std::vector(kBlocks, kernels::WeightFormat::kBf16),
                              .hopper_projections = std::vector(kBlocks, false)};
  WeightLoader loader(checkpoint, backend, in_bf16, 1);
  const auto norm = [&](const std::string& name) { return loader.upload(loader.read_widened(name)); };
  const auto matrix = [&](const std::string& name) {
    return loader.pack(head_weights(loader.read(name), config.layer.width));
  };
  loader.note<HeadLayout>({config.layout});
  loader.note(inputs);
  loader.note(checkpoint.target_ids());

  HeadWeights weights;
  BlockWeights& block =
      weights.own.blocks.emplace_back(load_llama_block(loader, 0, load_llama_frequencies(loader, config.layer)));
  weights.own.norm = norm("norm.weight");
  if (config.layout == HeadLayout::kMtp) {
    weights.embedding_norm = norm("enorm.weight");
    weights.hidden_norm = norm("hnorm.weight");
    weights.from_embedding = matrix(HeadCheckpoint::part_of("eh_proj.weight", 0));
    weights.from_hidden = matrix(HeadCheckpoint::part_of("eh_proj.weight", 1));
  } else {
    weights.embedding_norm = std::exchange(block.pre_norm, norm("midlayer.hidden_norm.weight"));
    weights.from_embedding = loader.product(HeadCheckpoint::kEmbeddingBlock, MatrixRole::kProjection);
    for (int part = 0; part < HeadConfig::kEagle3Inputs; ++part) {
      weights.from_inputs[part] = matrix(HeadCheckpoint::part_of("fc.weight", part));
    }
    weights.own.head = matrix("lm_head.weight");
  }
  if (checkpoint.has_embedding()) weights.own.embedding = loader.upload_table(loader.read(HeadCheckpoint::kEmbedding));
  if (!checkpoint.target_ids().empty()) weights.target_ids = loader.upload(checkpoint.target_ids());
  weights.own = loader.finish(std::move(weights.own));
  return weights;
}

}  // namespace replisome::engine
