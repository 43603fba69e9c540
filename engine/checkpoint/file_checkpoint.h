#pragma once

#include <memory>
#include <string>

#include "engine/checkpoint/byte_source.h"
#include "engine/checkpoint/catalog.h"
#include "engine/checkpoint/checkpoint.h"

namespace replisome::engine {

/// A PyTorch file of one flat dict, checked against the model's config. `place` starts every message about it.
std::unique_ptr<Checkpoint> open_file_checkpoint(std::unique_ptr<ByteSource> bytes, NamedConfig model,
                                                 const std::string& place);

}  // namespace replisome::engine
