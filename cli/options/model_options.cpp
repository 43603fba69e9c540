#include "cli/options/model_options.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <filesystem>

#include "cli/hub/download.h"
#include "cli/io/text.h"
#include "engine/common/errors.h"
#include "engine/engine.h"
#include "engine/model/layer_formats.h"

namespace replisome::cli {
namespace {

constexpr const char* kDrafterHeading = "Speculative decoding";

void add_files_of(const std::string& model, std::vector<std::string>& paths) {
  paths.push_back(model);
  std::filesystem::path folder = model;
  std::error_code is_no_folder;
  if (is_regular_file(folder, is_no_folder)) folder = absolute(folder).parent_path();  // it may need those beside it
  for (const auto& entry : std::filesystem::directory_iterator(folder, is_no_folder)) {
    const std::string name = entry.path().filename();
    for (const char* start : {"model.pt", "model.safetensors", "model-0", "pytorch_model.", "config.",
                              "generation_config.", "tokenizer."}) {
      if (name.starts_with(start)) paths.push_back(entry.path());
    }
  }
}

bool names_weights(const std::string& draft) { return draft != "none" && draft != "ngram"; }

}  // namespace

void ModelOptions::declare(Flags& flags) {
  declare_engine(flags);
  declare_split(flags);
  flags.toggle_off("--no-prefix-cache", engine.prefix_cache, "Compute every prompt whole, and keep nothing of it");
  flags.integer("--local-prefill-max", local_prefill_max,
                "The most uncached tokens that a decode worker prefills itself; 0 always hands off", int64_t{0});
}

void ModelOptions::declare_engine(Flags& flags) {
  using engine::CudaIsa;
  using engine::Device;
  using engine::HopperFp8;
  using engine::LongConv;
  using engine::Precision;

  flags.group(kHeading);
  flags.text("--model", "MODEL", engine.model,
             "demo, a released name such as evo2_7b, a Hugging Face repository, a folder, a file, or random:NAME");
  flags.text("--config", "FILE|NAME", engine.config, "The shape of a .pt file: a YAML file or a released model's name");
  flags.choice("--device", engine.device, {{"auto", Device::kAuto}, {"cpu", Device::kCpu}, {"cuda", Device::kCuda}},
               "Where the model runs; auto takes an NVIDIA GPU if it can use one");
  flags.choice(
      "--cpu-isa", engine.cpu_isa,
      {{"auto", "auto"}, {"avx512", "avx512"}, {"avx512f", "avx512f"}, {"avx2", "avx2"}, {"portable", "portable"}},
      "The CPU's instruction set");
  flags.integer("--threads", engine.threads, "CPU threads of each rank (default: its share of the usable cores)", 1);
  flags.choice("--precision", engine.precision,
               {{"bf16", Precision::kBf16},
                {"fp32", Precision::kFp32},
                {"fp8", Precision::kFp8},
                {"mxfp8", Precision::kMxfp8},
                {"nvfp4", Precision::kNvfp4}},
               "Of the layers' weights; fp32 is for checking", &engine.precision_stated);
  flags.text("--fp8-layers", "LIST", engine.fp8_layers, "The layers in FP8, from 1, such as 2-31 or 1,4,7");
  flags.text("--fp4-layers", "LIST", engine.fp4_layers, "The layers in NVFP4");
  flags.choice("--fp8-recipe", engine.fp8_recipe,
               {{"tensor", engine::Fp8Recipe::kTensor}, {"mxfp8", engine::Fp8Recipe::kMxfp8}},
               "FP8 layers have one scale a matrix (the default), or one for 32 weights");
  flags.choice("--kv-precision", engine.kv_precision,
               {{"bf16", engine::KvPrecision::kBf16}, {"fp8", engine::KvPrecision::kFp8}},
               "Of attention's cached keys and values (default: bf16)");
  flags.choice("--hopper-fp8", engine.hopper_fp8,
               {{"auto", HopperFp8::kAuto},
                {"emulate", HopperFp8::kEmulate},
                {"first-block", HopperFp8::kFirstBlock},
                {"off", HopperFp8::kOff}},
               "Where to reproduce the H100's FP8 sum, which some checkpoints need");
  flags.choice("--long-conv", engine.long_conv,
               {{"auto", LongConv::kAuto}, {"scan", LongConv::kScan}, {"fft", LongConv::kFft}},
               "How prefill computes long convolutions");
  flags.toggle("--deterministic", engine.deterministic,
               "On a GPU, let batches, chunks and handoffs change no bit, as on the CPU; probably slower");
  flags.choice("--cuda-isa", engine.cuda_isa,
               {{"auto", CudaIsa::kAuto}, {"sm80", CudaIsa::kSm80}, {"sm90", CudaIsa::kSm90}},
               "The instructions of a GPU's kernels; sm90 is for an H100 or H200");
  flags.toggle_off("--no-cuda-graphs", engine.cuda_graphs, "On a GPU, launch a decode step's kernels one by one");
  flags.integer("--prefill-chunk", engine.prefill_chunk, "Prompt tokens a step (default: 512; on a GPU 4096)", 1);
  flags.integer("--max-batch", engine.max_batch, "Sequences a step (default: 32; on a GPU 128)", 1);
  flags.bytes("--cache-size", engine.cache_bytes,
              "Room for the sequences' state (default: 2GiB, if it fits; on a GPU its free memory but 1GiB)");
}

void ModelOptions::declare_split(Flags& flags) {
  flags.integer("--tensor-parallel", engine.tensor_parallel,
                "Split the model over this many ranks, each a process with a GPU or with --threads", 1);
  flags.seconds("--rank-timeout", engine.rank_timeout, "How long a rank may hang before all of them are ended",
                std::chrono::milliseconds(500));
}

void ModelOptions::declare_drafter(Flags& flags) {
  flags.group(kDrafterHeading);
  flags.text("--draft", "none|ngram|PATH", engine.draft,
             "What guesses tokens for a step to check, which changes no token. PATH is a head, or a smaller model");
  flags.text("--draft-config", "FILE|NAME", engine.draft_config, "As --config, for that smaller model");
  flags.integer("--draft-tokens", engine.draft_tokens, "The longest draft, from 1 to 15 (default: 7)");
  flags.toggle("--fixed-draft", engine.fixed_draft, "Always draft that many, even where fewer would be faster");
  flags.integer("--relaxed-topk", engine.relaxed_topk,
                "Also accept a draft that is among this many likeliest tokens. This changes the output");
  flags.real("--relaxed-delta", engine.relaxed_delta,
             "With --relaxed-topk: if its probability is this near the greatest. This changes the output");
}

void ModelOptions::refuse(const Flags& flags, std::string_view reason) {
  for (const char* heading : {kHeading, kDrafterHeading}) {
    const std::vector<std::string> names = flags.given_in(heading);
    if (!names.empty()) throw engine::InputError(fmt::format("{} cannot be used {}", fmt::join(names, ", "), reason));
  }
}

std::vector<std::string> ModelOptions::files() const {
  std::vector<std::string> paths = {engine.config, engine.draft_config};
  add_files_of(engine.model, paths);
  if (names_weights(engine.draft)) add_files_of(engine.draft, paths);
  return paths;
}

engine::DeviceChoice ModelOptions::settle_device() {
  engine::DeviceChoice device = engine::choose_device(engine);
  engine.device = device.gpu ? engine::Device::kCuda : engine::Device::kCpu;
  if (!device.gpu) engine.cuda_isa = engine::CudaIsa::kAuto;  // the warning has been given
  return device;
}

std::shared_ptr<engine::Engine> ModelOptions::load(actors::Role role) const {
  hub::pull_if_missing("--model", engine.model, engine.config);
  if (names_weights(engine.draft)) hub::pull_if_missing("--draft", engine.draft, engine.draft_config);
  engine::EngineOptions options = engine;
  options.hands_off_to_itself = role == actors::Role::kAll && local_prefill_max.has_value();
  auto loaded = std::make_shared<engine::Engine>(options);
  spdlog::info("model {}", describe(loaded->info()));
  spdlog::info("layers: {}", engine::summarize_layers(loaded->info().layer_formats));
  if (const engine::ModelInfo& info = loaded->info(); !info.drafter.empty()) {
    spdlog::info("drafter {}: {} {} token{}", printable(info.drafter), engine.fixed_draft ? "always" : "up to",
                 info.draft_tokens, info.draft_tokens == 1 ? "" : "s");
  }
  return loaded;
}

std::string describe(const engine::ModelInfo& info) {
  const std::string threads = fmt::format("{} thread{}", info.threads, info.threads == 1 ? "" : "s");
  return fmt::format("{}: {}, {}{}", printable(info.name), info.arithmetic, info.gpu.empty() ? threads : info.gpu,
                     info.ranks > 1 ? " for each rank" : "");
}

}  // namespace replisome::cli
