#pragma once

#include <optional>

#include "engine/checkpoint/checkpoint.h"
#include "engine/checkpoint/torch_file.h"

namespace replisome::engine {

/// The scales in a Transformer Engine layer's `_extra_state`, a value of `file`. Empty for a layer that never ran in
/// FP8. Throws InputError.
std::optional<Fp8Scales> read_fp8_state(const TorchFile& file, const PickleValue& extra_state);

}  // namespace replisome::engine
