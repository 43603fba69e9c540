#pragma once

#include <memory>

#include "engine/model/model.h"
#include "engine/model_info.h"
#include "engine/options.h"
#include "engine/speculation/loaded_drafter.h"
#include "engine/text/tokenizer.h"

namespace replisome::engine {

/// What the options ask for, checked and loaded: everything of an engine but its cache and its thread.
struct LoadedModel {
  std::unique_ptr<kernels::Backend> backend;
  std::unique_ptr<Model> model;
  std::unique_ptr<LoadedDrafter> drafter;  // never null
  std::shared_ptr<const Tokenizer> tokenizer;
  ModelInfo info;
  StateLayout layout;
  CacheSize cache_size;  // of each of the engine's caches
  StepLimits limits;
};

/// Throws InputError, and for what cannot fit does so before it reads the weights.
LoadedModel load_model(const EngineOptions& options);

}  // namespace replisome::engine
