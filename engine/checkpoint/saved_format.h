#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/checkpoint/fused_matrices.h"
#include "engine/checkpoint/manifest.h"
#include "engine/checkpoint/safetensors_writer.h"

// The layout of a saved model, which docs/models.md describes. Any change to it needs a new version.
namespace replisome::engine {

inline constexpr std::string_view kSavedFormat = "replisome-model";
inline constexpr int kSavedVersion = 1;

inline constexpr const char* kSavedFrequencies = "rope_frequencies";
inline constexpr const char* kSavedTokenizer = "tokenizer.json";
/// The last tensor: a checksum of the header, and then one of each other tensor, in their order.
inline constexpr const char* kSavedChecksums = "checksums";

struct SavedMatrix {
  int block;
  MatrixRole role;
  FusedMatrix fused;
  kernels::WeightFormat format;

  std::string codes() const { return fused.name + ".codes"; }
  std::string block_scales() const { return fused.name + ".block_scales"; }  // not in FP8
  std::string scale() const { return fused.name + ".scale"; }
};

/// What the metadata says, from which every tensor's name, type, shape and place follow.
struct SavedDescription {
  std::string name;
  Architecture architecture;  // a Llama's frequencies are in a tensor
  std::vector<kernels::WeightFormat> block_formats;
  bool hopper_fp8 = false;
  int64_t tokenizer_bytes = 0;  // zero if its tokens are bytes
  std::optional<int32_t> bos;
  std::vector<int32_t> eos;

  /// Throws InputError, also for another format or a newer version.
  static SavedDescription from_metadata(const std::map<std::string, std::string>& metadata);
  OrderedMetadata metadata() const;

  /// Those whose projection takes Hopper's FP8 sum.
  std::vector<int> hopper_blocks() const;
  std::vector<SavedMatrix> narrow_matrices() const;
  /// The manifest without the tensors that those replace; any in fp32 come first.
  std::vector<TensorSpec> wide_tensors() const;
  std::vector<TensorLayout> layout() const;
};

std::string saved_fp8_scales(int block);
uint64_t saved_checksum(std::span<const std::byte> bytes);

/// Throws InputError for a code or a scale that is NaN, or a scale below zero.
void require_numbers(const kernels::NarrowMatrix& matrix);

}  // namespace replisome::engine
