#include "engine/loaded_model.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "engine/device.h"
#include "engine/errors.h"
#include "engine/hash.h"
#include "engine/memory_budget.h"
#include "engine/model/hopper_mode.h"
#include "engine/model/network.h"
#include "engine/model/runner.h"

namespace replisome::engine {
namespace {

void add_costs(ModelInfo& info, const Architecture& architecture, const Blueprint& blueprint, const Weights& weights) {
  info.weight_bytes = weights.bytes;
  info.step_weight_bytes = weights.bytes - weights.table_bytes;
  info.decode_flops = 2.0 * blueprint.width * blueprint.vocabulary;
  for (int block = 0; block < blueprint.block_count(); ++block) {
    for (const MatrixRole role : kMatrixRoles) {
      if (!weights.blocks[block][role].matrix) continue;
      const FusedMatrix matrix = fused_matrix(architecture, block, role);
      const double flops = 2.0 * matrix.rows * matrix.inputs;
      info.decode_flops += flops;
      const bool in_mlp = role == MatrixRole::kMlpIn || role == MatrixRole::kMlpOut;
      if (!in_mlp || block + 1 < blueprint.block_count()) info.prefill_flops += flops;
    }
  }
  info.attention_flops = 4.0 * blueprint.mixed_width() * blueprint.attention_blocks();
}

std::string fingerprint_of(const Weights& weights, const Tokenizer& tokenizer) {
  const uint64_t of_tokens = tokenizer.hash();
  return fmt::format("{:016x}", of_tokens == 0 ? weights.hash : hash_of<uint64_t>({&of_tokens, 1}, weights.hash));
}

void set_cache_size(LoadedModel& loaded, CacheSize size) {
  loaded.cache_size = size;
  loaded.info.pages = size.pages;
  // Each sequence lists the pages that it shares. Past this many, attention dwarfs what a larger batch would save.
  constexpr int64_t kEnoughPages = 32768;
  const int64_t all = int64_t{size.pages} * loaded.limits.sequences;
  loaded.info.step_pages = std::max(size.pages, static_cast<int>(std::min(all, kEnoughPages)));
  // A draft may reach into one more page.
  loaded.limits.pages = loaded.info.step_pages + (loaded.limits.checked_rows > 0 ? loaded.limits.sequences : 0);
  loaded.info.slots = size.slots;
}

/// One step of padding, in which the back end takes its working memory, and chooses and checks its products.
void rehearse(const LoadedModel& loaded) {
  const Cache cache(*loaded.backend, loaded.layout, {1, 1});
  const std::array<Token, 4>& bases = loaded.tokenizer->bases();
  Step step;
  step.head_passes = loaded.drafter->checking().head != nullptr ? 2 : 0;  // its first pass differs from the later ones
  step.pad(loaded.limits.sequences);
  Runner(*loaded.model, cache, loaded.limits, bases, loaded.drafter->checking()).run(step);
  if (Model* smaller = loaded.drafter->smaller_model()) {
    Runner(*smaller, cache, limits_of_smaller_model(loaded.limits), bases).run_padding(loaded.limits.sequences);
  }
}

LoadedModel load_on(const DeviceChoice& device, const EngineOptions& options) {
  LoadedModel loaded{.backend = make_backend(device)};
  const std::unique_ptr<Checkpoint> checkpoint = open_checkpoint(options.model, options.config);
  loaded.tokenizer = make_tokenizer(*checkpoint);
  const Architecture architecture = checkpoint->architecture();
  const Blueprint blueprint = blueprint_of(architecture);
  const PrecisionPlan plan = plan_precision(options, *checkpoint, loaded.backend->has_hopper_fp8());
  loaded.layout = state_layout(blueprint, device.precision, plan.fp8_kv);
  loaded.limits = {device.max_batch, device.max_rows(), device.max_rows(), 0, device.checked_rows()};
  loaded.drafter =
      std::make_unique<LoadedDrafter>(options, blueprint, *loaded.tokenizer, *loaded.backend, loaded.limits);
  loaded.drafter->add_state_to(loaded.layout);
  const MemoryBudget budget(*checkpoint, options, device, plan, loaded.layout, loaded.drafter->memory_bytes());
  set_cache_size(loaded, budget.foresee(loaded.backend->memory_bytes()));
  const bool by_fft = options.long_conv == LongConv::kFft;
  if (device.gpu && options.check_kernels) {
    kernels::check::Features features = features_of(plan, by_fft);
    loaded.drafter->add_to(features);
    require_passed(check_device(device, features));
  }

  const auto* evo2 = std::get_if<Evo2Config>(&architecture);
  if (evo2 != nullptr && plan.hopper == HopperFp8::kOff && needs_hopper_fp8(*evo2)) {
    spdlog::warn("--hopper-fp8 off: this model's results will be wrong unless its weights were re-tuned in bf16");
  }
  Weights weights = load_weights(*checkpoint, *loaded.backend, plan, device.threads);
  loaded.drafter->load(*loaded.backend, weights, device.threads);

  ModelInfo& info = loaded.info;
  info.name = checkpoint->name();
  info.family = blueprint.family;
  info.fingerprint = fingerprint_of(weights, *loaded.tokenizer);
  info.precision = precision_name(plan);
  info.arithmetic = fmt::format("{}, {}", loaded.backend->name(), info.precision);
  if (evo2 != nullptr) {
    info.arithmetic += fmt::format(", hopper-fp8 {}, {}", name_of(plan.hopper), by_fft ? "fft" : "scan");
  }
  info.layer_formats = layer_formats(plan, *loaded.backend);
  info.vocabulary = blueprint.vocabulary;
  info.token_per_base = loaded.tokenizer->token_per_base();
  info.context = blueprint.context;
  info.layers = layers_of(blueprint);
  info.threads = device.threads;
  info.gpu = device.gpu ? device.gpu->name : "";
  info.prefill_chunk = device.prefill_chunk;
  info.max_batch = device.max_batch;
  info.prefix_cache = options.prefix_cache;
  info.slot_bytes = loaded.layout.slot_bytes;
  info.page_bytes = loaded.layout.page_bytes;
  info.page_tokens = kernels::kPageTokens;
  info.draft_tokens = device.draft_tokens;
  add_costs(info, architecture, blueprint, weights);
  loaded.drafter->add_to(info);
  loaded.model = std::make_unique<Network>(*loaded.backend, blueprint, std::move(weights), loaded.limits, by_fft);
  if (device.gpu) {
    rehearse(loaded);
    set_cache_size(loaded, budget.settle(loaded.backend->memory_bytes()));
  }
  return loaded;
}

}  // namespace

LoadedModel load_model(const EngineOptions& options) {
  try {
    return load_on(choose_device(options), options);
  } catch (const kernels::cuda::GpuBusy& error) {  // another process took the memory meanwhile
    throw InputError(error.what());
  }
}

}  // namespace replisome::engine
