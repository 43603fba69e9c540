#include "tests/cuda/executor/controls.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <sstream>
#include <stdexcept>

#include "tests/cuda/executor/device.h"
#include "tests/cuda/executor/streams.h"

namespace replisome::executor {
namespace {

const char* setting_named(const std::string& name) { return std::getenv(("REPLISOME_EXECUTOR_" + name).c_str()); }

template <class T>
void read_choice(const std::string& name, T& value, const std::map<std::string, T>& choices) {
  const char* text = setting_named(name);
  if (text == nullptr) return;
  if (!choices.contains(text)) throw std::invalid_argument("REPLISOME_EXECUTOR_" + name + " cannot be " + text);
  value = choices.at(text);
}

}  // namespace

Settings settings_from_environment() {
  Settings settings;
  if (const char* text = setting_named("CAPABILITY")) settings.capability = std::stoi(text);
  if (const char* text = setting_named("MULTIPROCESSORS")) settings.multiprocessors = std::stoi(text);
  if (const char* text = setting_named("MEMORY_MIB")) settings.memory_bytes = std::stoull(text) << 20;
  if (const char* text = setting_named("FREE_MIB")) settings.free_bytes = std::stoull(text) << 20;
  if (const char* text = setting_named("SEED")) settings.seed = std::stoull(text);
  if (const char* text = setting_named("FAULT_AT_LAUNCH")) settings.fault_at_launch = std::stoll(text);
  if (const char* text = setting_named("FAULT_FILE")) settings.fault_file = text;
  read_choice("TROUBLE", settings.trouble,
              {{"none", Trouble::kNone},
               {"no-driver", Trouble::kNoDriver},
               {"old-driver", Trouble::kOldDriver},
               {"no-device", Trouble::kNoDevice},
               {"busy", Trouble::kBusy},
               {"no-kernel-image", Trouble::kNoKernelImage}});
  read_choice("ORDER", settings.order,
              {{"lazy", StreamOrder::kLazy}, {"eager", StreamOrder::kEager}, {"mixed", StreamOrder::kMixed}});
  return settings;
}

std::vector<int> visible_devices() {
  const char* count = setting_named("DEVICES");
  if (count == nullptr) return {0};
  std::vector<int> all(std::stoi(count));
  std::iota(all.begin(), all.end(), 0);
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return all;

  // As in CUDA, the list ends before an entry that names no GPU, and one that names a GPU twice leaves none.
  std::vector<int> visible;
  std::istringstream entries(list);
  for (int number = 0; entries >> number && std::ranges::count(all, number) > 0; entries.ignore()) {
    if (std::ranges::count(visible, number) > 0) return {};
    visible.push_back(number);
  }
  return visible;
}

void reset(const Settings& settings) {
  Device& gpu = device();
  const std::lock_guard lock(gpu.mutex);
  finish_all_streams();
  gpu.settings = settings;
  gpu.random.seed(settings.seed);
  gpu.failure = cudaSuccess;
  gpu.launches_until_fault = settings.fault_at_launch;
  gpu.streams_made = 0;
  gpu.counters = {};
  gpu.barriers.clear();
  gpu.raised_shared_bytes.clear();
  set_link_down(false);
  cudaGetLastError();
}

void fail_now() {
  const std::lock_guard lock(device().mutex);
  fail_device(cudaErrorIllegalAddress, "an injected fault");
}

void fail_at_launch(int64_t nth) {
  const std::lock_guard lock(device().mutex);
  device().launches_until_fault = nth;
}

Counters counters() {
  const std::lock_guard lock(device().mutex);
  return device().counters;
}

void reset_counters() {
  const std::lock_guard lock(device().mutex);
  device().counters = {};
}

std::set<BarrierSite> barriers_reached() {
  const std::lock_guard lock(device().mutex);
  std::set<BarrierSite> sites;
  for (const auto& [file, line] : device().barriers) sites.insert({file, line});
  return sites;
}

}  // namespace replisome::executor
