#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace replisome::engine {

/// The Hugging Face cache, by the environment variables that Hugging Face's own tools read.
std::filesystem::path hub_cache_folder();

/// The cached folder of `repository` ("owner/name"): its main branch, or else its only snapshot.
/// Throws InputError where there are several and none is main.
std::optional<std::filesystem::path> find_hub_snapshot(const std::string& repository);

}  // namespace replisome::engine
