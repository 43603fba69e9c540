#include "tests/cuda/executor/device.h"

#include <fmt/core.h>
#include <unistd.h>

namespace replisome::executor {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

cudaError_t obstacle_to(Needs needs) {
  if (needs == Needs::kNothing) return cudaSuccess;
  const Trouble trouble = device().settings.trouble;
  if (trouble == Trouble::kNoDriver || trouble == Trouble::kOldDriver) return cudaErrorInsufficientDriver;
  if (trouble == Trouble::kNoDevice) return cudaErrorNoDevice;
  if (needs == Needs::kDriver) return cudaSuccess;
  return trouble == Trouble::kBusy ? cudaErrorDevicesUnavailable : device().failure;
}

}  // namespace

Device& device() {
  static auto& only = *new Device;  // outlives the static objects that own handles
  return only;
}

cudaError_t runtime_call(const char* name, const std::function<void()>& body, Needs needs) {
  const std::lock_guard lock(device().mutex);
  cudaError_t status = obstacle_to(needs);
  try {
    if (status == cudaSuccess) body();
  } catch (const Refusal& refusal) {
    if (!refusal.violation.empty()) report(fmt::format("{}: {}", name, refusal.violation));
    status = refusal.status;
  }
  if (status != cudaSuccess && status != cudaErrorNotReady) last_error = status;
  return status;
}

void fail_device(cudaError_t status, const std::string& cause) {
  if (device().failure != cudaSuccess) return;
  device().failure = status;
  report(cause);
}

void look_for_fault_file() {
  const std::string& path = device().settings.fault_file;
  if (!path.empty() && access(path.c_str(), F_OK) == 0) fail_now();
}

size_t most_shared_bytes() {
  const int capability = device().settings.capability;
  const size_t kib = capability < 80 ? 64 : capability == 80 ? 163 : capability >= 90 && capability < 120 ? 227 : 99;
  return kib << 10;
}

int capability() {
  const std::lock_guard lock(device().mutex);
  return device().settings.capability;
}

void report(const std::string& violation) {
  const std::lock_guard lock(device().mutex);
  device().counters.violations.push_back(violation);
  fmt::print(stderr, "host executor: {}\n", violation);
}

}  // namespace replisome::executor

// NOLINTBEGIN(readability-identifier-naming)
using namespace replisome::executor;

const char* cudaGetErrorString(cudaError_t error) {
  static const std::map<cudaError_t, const char*> kTexts = {
      {cudaSuccess, "no error"},
      {cudaErrorInvalidValue, "invalid argument"},
      {cudaErrorMemoryAllocation, "out of memory"},
      {cudaErrorInvalidConfiguration, "invalid configuration argument"},
      {cudaErrorInvalidPitchValue, "invalid pitch argument"},
      {cudaErrorInsufficientDriver, "CUDA driver version is insufficient for CUDA runtime version"},
      {cudaErrorDevicesUnavailable, "CUDA-capable device(s) is/are busy or unavailable"},
      {cudaErrorNoDevice, "no CUDA-capable device is detected"},
      {cudaErrorNoKernelImageForDevice, "no kernel image is available for execution on the device"},
      {cudaErrorInvalidResourceHandle, "invalid resource handle"},
      {cudaErrorNotReady, "device not ready"},
      {cudaErrorIllegalAddress, "an illegal memory access was encountered"},
      {cudaErrorLaunchFailure, "unspecified launch failure"},
      {cudaErrorStreamCaptureUnsupported, "operation not permitted when stream is capturing"},
      {cudaErrorStreamCaptureInvalidated, "operation failed due to a previous error during capture"},
  };
  const auto found = kTexts.find(error);
  return found != kTexts.end() ? found->second : "a broken contract, which the host executor has reported";
}

cudaError_t cudaGetLastError() {
  const std::lock_guard lock(device().mutex);
  const cudaError_t last = std::exchange(last_error, cudaSuccess);
  return device().failure != cudaSuccess ? device().failure : last;
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  const std::lock_guard lock(device().mutex);
  const Trouble trouble = device().settings.trouble;
  *driverVersion = trouble == Trouble::kNoDriver ? 0 : trouble == Trouble::kOldDriver ? 12040 : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  const auto answer = [&] {
    *count = static_cast<int>(visible_devices().size());
    if (*count == 0) throw Refusal{cudaErrorNoDevice};
  };
  return runtime_call(__func__, answer, Needs::kDriver);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int ordinal) {
  const auto describe = [&] {
    require(ordinal == 0, cudaErrorInvalidDevice, "a process uses only its first device");
    const Settings& settings = device().settings;
    *prop = {"host executor",          settings.memory_bytes,    settings.capability / 10,
             settings.capability % 10, settings.multiprocessors, most_shared_bytes()};
  };
  return runtime_call(__func__, describe, Needs::kDriver);
}

cudaError_t cudaSetDevice(int ordinal) {
  return runtime_call(__func__, [&] {
    require(ordinal == 0, cudaErrorInvalidDevice, "a process uses only its first device");
    if (device().settings.free_bytes == 0) throw Refusal{cudaErrorMemoryAllocation};  // no room for a context
  });
}
// NOLINTEND(readability-identifier-naming)
