#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/checkpoint/checkpoint.h"
#include "engine/checkpoint/head_config.h"
#include "engine/checkpoint/head_tensors.h"

namespace replisome::engine {

/// A draft head as a Llama of one block, so that a Llama's loaders serve it. Tensors outside that block keep their
/// stored names. A matrix that multiplies a concatenation is offered in parts, one for each vector: see part_of(), and
/// kEmbeddingBlock. Reading a weight that is not finite throws InputError.
class HeadCheckpoint final : public Checkpoint {
 public:
  /// Stands as the block whose queries, keys and values are what EAGLE-3's take from the embedding.
  static constexpr int kEmbeddingBlock = 1;
  static constexpr const char* kEmbedding = "embed_tokens.weight";

  static std::string part_of(const std::string& tensor, int part) { return tensor + "." + std::to_string(part); }
  /// `module` is such as "input_layernorm".
  static std::string in_block(std::string_view module, int block = 0);

  /// Checks the tensors against the config. `place` starts every message about them. Throws InputError.
  HeadCheckpoint(std::string name, HeadConfig config, std::unique_ptr<ByteSource> bytes, bool pickled,
                 std::string place);

  const std::string& name() const override { return name_; }
  Architecture architecture() const override { return config_.layer; }
  std::vector<kernels::Bf16> read_bf16(const std::string& tensor) const override;
  /// Rounded to bf16 too.
  std::vector<float> read_fp32(const std::string& tensor) const override;

  const HeadConfig& head() const { return config_; }
  bool has_embedding() const { return offered_.contains(kEmbedding); }
  /// The target's id of each of its own. Empty if they are the same.
  const std::vector<int32_t>& target_ids() const { return target_ids_; }
  /// Of all its weights, unpadded.
  size_t elements() const;

 private:
  /// One of a stored tensor's equal bands of columns.
  struct Part {
    std::string stored;
    int index = 0;
    int count = 1;
  };

  void match_manifest();
  void read_target_ids();

  std::string name_;
  HeadConfig config_;
  std::string place_;
  HeadTensors tensors_;
  std::map<std::string, Part> offered_;
  std::vector<int32_t> target_ids_;
};

}  // namespace replisome::engine
