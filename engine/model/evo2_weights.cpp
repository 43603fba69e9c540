#include <fmt/core.h>

#include <cmath>

#include "engine/model/block0_table.h"
#include "engine/model/blueprint.h"
#include "engine/model/hopper_mode.h"
#include "engine/model/weight_loader.h"

namespace replisome::engine {
namespace {

using kernels::Bf16;
using kernels::DeviceArray;
using kernels::kStripChannels;

static_assert(Evo2Config::kModes == kernels::kModes && Evo2Config::kInputFilterTaps == kernels::kInputTaps);

/// The order of its reads is part of the fingerprint.
class Evo2Loader {
 public:
  Evo2Loader(WeightLoader& loader, const Evo2Config& config) : loader_(loader), config_(config) {}

  Weights load() {
    loader_.note<BlockKind>(config_.blocks);
    loader_.note<int>({config_.width, config_.mlp_width, config_.heads});
    loader_.note<float>({config_.eps, config_.rope_scale});
    loader_.note<HopperFp8>({equivalent_hopper_fp8(loader_.plan().hopper, config_)});
    embedding_ = loader_.read(kEvo2Embedding);
    Weights weights = load_evo2_ends(loader_, embedding_);
    for (int index = 0; index < static_cast<int>(config_.blocks.size()); ++index) {
      weights.blocks.push_back(load_block(index));
    }
    weights.norm = loader_.upload(loader_.read_widened("norm.scale"));
    return weights;
  }

 private:
  BlockWeights load_block(int index) {
    const std::string prefix = fmt::format("blocks.{}.", index);
    const BlockKind kind = config_.blocks[index];
    BlockWeights block;
    const std::vector<float> pre_norm = loader_.read_widened(prefix + "pre_norm.scale");
    block.pre_norm = loader_.upload(pre_norm);
    load_projection(block, index, pre_norm);
    if (kind == BlockKind::kAttention) {
      block.frequencies = loader_.upload(loader_.read_exact(prefix + "inner_mha_cls.rotary_emb.inv_freq"));
    } else {
      block.filter = load_filter(prefix + "filter.", kind);
    }
    block[MatrixRole::kOutput] = loader_.product(index, MatrixRole::kOutput);
    const char* output = kind == BlockKind::kAttention ? "inner_mha_cls.out_proj" : "out_filter_dense";
    block.output_bias = loader_.upload(loader_.read(prefix + output + ".bias"));
    block.post_norm = loader_.upload(loader_.read_widened(prefix + "post_norm.scale"));
    for (const MatrixRole role : {MatrixRole::kMlpIn, MatrixRole::kMlpOut}) block[role] = loader_.product(index, role);
    return block;
  }

  void load_projection(BlockWeights& block, int index, const std::vector<float>& pre_norm) {
    constexpr MatrixRole kRole = MatrixRole::kProjection;
    if (!loader_.plan().takes_hopper(index, kRole)) {
      block[kRole] = loader_.product(index, kRole);
      return;
    }
    const Fp8Scales scales = hopper_scales(loader_.checkpoint(), index);
    if (index == 0) {
      const std::vector<Bf16> normalized = normalize_embedding(embedding_, pre_norm, config_.eps);
      block.pre_norm_table = loader_.upload_table(normalized);
      block.projection_table =
          loader_.upload_table(project_embedding(normalized, loader_.narrow(index, kRole), scales, loader_.threads()));
    } else {
      block[kRole] = loader_.product(index, kRole);
    }
    loader_.note<float>({scales.input, scales.weight, scales.input_inverse, scales.weight_inverse});
  }

  FilterWeights load_filter(const std::string& prefix, BlockKind kind) {
    FilterWeights filter;
    const std::vector<float> input_taps = loader_.read_widened(prefix + "short_filter_weight");
    filter.input_taps = by_strips<float>(kernels::kInputTaps * 3, [&](int channel, int row) {
      return input_taps[(3 * channel + row % 3) * kernels::kInputTaps + row / 3];
    });
    if (kind != BlockKind::kShort) {
      const std::vector<float> skip = loader_.read_widened(prefix + "D");
      filter.skip = by_strips<float>(1, [&](int channel, int /*row*/) { return skip[channel]; });
    }
    if (kind == BlockKind::kLong) {
      const std::vector<float> log_poles = loader_.read_exact(prefix + "log_poles");
      const std::vector<float> residues = loader_.read_exact(prefix + "residues");
      filter.poles = by_strips<float>(kernels::kModes, [&](int channel, int mode) {
        return static_cast<float>(std::exp(double{log_poles[channel * kernels::kModes + mode]}));
      });
      filter.residues = by_strips<float>(
          kernels::kModes, [&](int channel, int mode) { return residues[channel * kernels::kModes + mode]; });
    } else {
      const std::vector<Bf16> taps = loader_.read(prefix + "h");
      const int count = tap_count(kind);
      const int group_channels = config_.width / static_cast<int>(taps.size() / count);
      // S stores its oldest tap first, M its newest.
      filter.taps = by_strips<Bf16>(count, [&](int channel, int tap) {
        return taps[channel / group_channels * count + (kind == BlockKind::kShort ? tap : count - 1 - tap)];
      });
    }
    return filter;
  }

  /// [strip][rows][kStripChannels] of value_at(channel, row), for this rank's channels.
  template <class T, class ValueAt>
  DeviceArray<T> by_strips(int rows, const ValueAt& value_at) {
    std::vector<T> values;
    const Range channels = loader_.share().channels;
    for (int first = channels.first; first < channels.first + channels.count; first += kStripChannels) {
      for (int row = 0; row < rows; ++row) {
        for (int channel = first; channel < first + kStripChannels; ++channel) values.push_back(value_at(channel, row));
      }
    }
    return loader_.upload(values);
  }

  WeightLoader& loader_;
  const Evo2Config& config_;
  std::vector<Bf16> embedding_;
};

}  // namespace

Weights load_evo2_ends(WeightLoader& loader, const std::vector<Bf16>& embedding) {
  return {.embedding = loader.upload_embedding(embedding), .head = loader.pack_head(embedding)};
}

Weights load_evo2_weights(WeightLoader& loader, const Evo2Config& config) { return Evo2Loader(loader, config).load(); }

}  // namespace replisome::engine
