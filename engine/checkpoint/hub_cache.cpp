#include "engine/checkpoint/hub_cache.h"

#include <cstdlib>
#include <fstream>
#include <vector>

#include "engine/checkpoint/messages.h"

namespace replisome::engine {
namespace {

std::string environment_value(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): the program never sets a variable
  return value == nullptr ? "" : value;
}

}  // namespace

std::filesystem::path hub_cache_folder() {
  struct Root {
    const char* variable;
    const char* below;
  };
  for (const Root& root : {Root{"HF_HUB_CACHE", ""}, Root{"HUGGINGFACE_HUB_CACHE", ""}, Root{"HF_HOME", "/hub"},
                           Root{"XDG_CACHE_HOME", "/huggingface/hub"}}) {
    std::string folder = environment_value(root.variable);
    if (folder.empty()) continue;
    folder += root.below;
    return folder.starts_with("~/") ? environment_value("HOME") + folder.substr(1) : folder;
  }
  return environment_value("HOME") + "/.cache/huggingface/hub";
}

std::optional<std::filesystem::path> find_hub_snapshot(const std::string& repository) {
  std::string name = "models--" + repository;
  name.replace(name.find('/'), 1, "--");
  const std::filesystem::path folder = hub_cache_folder() / name;
  if (!std::filesystem::is_directory(folder / "snapshots")) return std::nullopt;

  std::string main_commit;
  std::ifstream(folder / "refs" / "main") >> main_commit;
  std::vector<std::filesystem::path> snapshots;
  for (const auto& entry : std::filesystem::directory_iterator(folder / "snapshots")) {
    if (entry.path().filename() == main_commit) return entry.path();
    if (entry.is_directory()) snapshots.push_back(entry.path());
  }
  if (snapshots.empty()) return std::nullopt;
  if (snapshots.size() > 1) {
    refuse("{} holds several revisions and none is main; pass one of them as --model",
           quote((folder / "snapshots").native()));
  }
  return snapshots.front();
}

}  // namespace replisome::engine
