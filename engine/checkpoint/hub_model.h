#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/checkpoint/catalog.h"

// Models that are named by their Hugging Face repository.
namespace replisome::engine {

/// "owner/name", for a released name or a valid name of that form.
std::optional<std::string> repository_named(const std::string& model);

/// Null unless the repository is a released model's.
const NamedConfig* released_model_in(const std::string& repository);

/// Of the names of a repository's files, those of its weights: one file, or its parts in order. Empty if it has no .pt
/// file or a part is missing. Throws InputError where several could be meant.
std::vector<std::string> weights_among(const std::string& repository, const std::vector<std::string>& names);

/// Whether the files of a repository or a folder are those of a model in Hugging Face's layout, and not Evo 2's.
bool is_llama_layout(const std::vector<std::string>& names);

/// Of the files in a folder, without the links that have lost their blobs.
std::vector<std::string> file_names_in(const std::filesystem::path& folder);

/// The files that a Llama or a draft head needs, its weights first, whether the repository has them or not.
/// `path_of` gives a JSON file that it has. Throws InputError.
std::vector<std::string> needed_llama_files(const std::function<bool(const std::string&)>& has,
                                            const std::function<std::filesystem::path(const std::string&)>& path_of);

/// The snapshot of a repository that the cache shows to be in that layout.
struct CachedLlama {
  std::filesystem::path folder;
  std::vector<std::string> missing;  // of the files that it needs, quoted
};
std::optional<CachedLlama> cached_llama(const std::string& repository, const std::string& revision = {});

/// Evo 2's. Empty unless the cache has them all. `revision` is as for find_hub_snapshot().
std::vector<std::filesystem::path> cached_weights(const std::string& repository, const std::string& revision = {});

}  // namespace replisome::engine
