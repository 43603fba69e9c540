#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace replisome::cli::hub {

struct PullRequest {
  std::string model;               // a released name, or "owner/name"
  std::string revision;            // empty: main
  std::vector<std::string> files;  // empty: those that the model needs
  bool update = false;             // asks the hub even if the cache has them, and checks what it has
};

/// Fills the Hugging Face cache. Gives the path of each file that was asked for, or else one path for --model.
/// Throws InputError for a bad name or a refusal by the hub, and std::runtime_error.
std::vector<std::filesystem::path> pull(const PullRequest& request);

/// Pulls the repository that `option`, such as --model, and its config name, if they name one that the cache lacks.
void pull_if_missing(const char* option, const std::string& model, const std::string& config);

}  // namespace replisome::cli::hub
