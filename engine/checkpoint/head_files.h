#pragma once

#include <memory>
#include <string>

namespace replisome::engine {

class HeadCheckpoint;

/// Where published heads have their weights, if not in safetensors.
inline constexpr const char* kPickledWeightsFile = "pytorch_model.bin";

/// Whether this value of --draft is a head, and not a whole model. It reads no weights.
bool names_a_head(const std::string& draft);

/// `draft` is demo-head, a folder, a file in one, or a repository in the Hugging Face cache. Throws InputError.
std::unique_ptr<HeadCheckpoint> open_head(const std::string& draft);

}  // namespace replisome::engine
