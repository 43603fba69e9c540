#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "actors/node.h"
#include "cli/flags.h"
#include "engine/options.h"

namespace replisome::cli {

/// The options of a process that runs a model.
struct ModelOptions {
  engine::EngineOptions engine;
  std::optional<int64_t> local_prefill_max;

  void declare(Flags& flags);
  /// Throws InputError if the user gave any of them. `reason` ends the message.
  static void refuse(const Flags& flags, std::string_view reason);

  /// Loads the model, and logs the arithmetic that it will run in.
  std::shared_ptr<engine::Engine> load(actors::Role role) const;
};

}  // namespace replisome::cli
