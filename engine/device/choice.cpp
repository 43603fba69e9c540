#include "engine/device/choice.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "engine/common/errors.h"
#include "engine/model/step.h"
#include "kernels/cpu/host_limits.h"

namespace replisome::engine {
namespace {

void check_range(const char* option, std::optional<int> value, int least, int most) {
  if (value && (*value < least || *value > most)) {
    throw InputError(fmt::format("{} must be from {} to {}, not {}", option, least, most, *value));
  }
}

const kernels::cpu::Isa* choose_isa(const std::string& name) {
  std::vector<std::string> names;
  for (const kernels::cpu::Isa* isa : kernels::cpu::supported_isas()) {
    if (name == "auto" || name == isa->name) return isa;
    names.emplace_back(isa->name);
  }
  throw InputError(fmt::format("--cpu-isa {}: this processor runs only {}", name, fmt::join(names, ", ")));
}

/// Empty if a GPU can follow the options.
std::string option_for_the_cpu(const EngineOptions& options) {
  if (options.precision == Precision::kFp32) return "--precision fp32";
  return options.cpu_isa != "auto" ? "--cpu-isa " + options.cpu_isa : "";
}

std::optional<kernels::cuda::Gpu> choose_gpu(const EngineOptions& options) {
  if (options.device == Device::kCpu) return {};
  const auto do_without = [&](const std::string& reason) {
    if (options.device == Device::kCuda) throw InputError("--device cuda: " + reason);
    spdlog::info("--device auto takes the CPU: {}", reason);
    return std::nullopt;
  };
  if (const std::string option = option_for_the_cpu(options); !option.empty()) {
    return do_without(option + " is for the CPU only");
  }
  try {
    kernels::cuda::Gpu gpu = kernels::cuda::open_gpu();
    if (options.device == Device::kAuto) spdlog::info("--device auto takes the GPU: {}", gpu.name);
    return gpu;
  } catch (const kernels::cuda::NoGpu& error) {
    return do_without(error.what());
  } catch (const kernels::cuda::GpuBusy& error) {
    // Falling back would turn a passing shortage into a worker that is a hundred times slower for good.
    throw InputError(fmt::format("{}; choose another GPU with CUDA_VISIBLE_DEVICES, or --device cpu", error.what()));
  }
}

}  // namespace

/// Past these many, a step is bound by arithmetic, and drafts take more than they give.
int DeviceChoice::checked_rows() const {
  return draft_tokens == 0 ? 0 : std::min(max_batch * padded_window(draft_tokens + 1), gpu ? 512 : 128);
}

DeviceChoice choose_device(const EngineOptions& options) {
  check_range("--threads", options.threads, 0, 1024);
  check_range("--prefill-chunk", options.prefill_chunk, 1, 65536);
  check_range("--max-batch", options.max_batch, 1, 4096);
  check_range("--draft-tokens", options.draft_tokens, 1, kernels::kWidestWindow - 1);
  if (options.tensor_parallel < 1) {
    throw InputError(fmt::format("--tensor-parallel must be at least 1, not {}", options.tensor_parallel));
  }
  DeviceChoice device{.isa = choose_isa(options.cpu_isa)};
  device.gpu = choose_gpu(options);
  if (device.gpu && options.tensor_parallel > device.gpu->visible) {
    throw InputError(fmt::format("--tensor-parallel {} needs a GPU for each rank, and this process sees {}",
                                 options.tensor_parallel, device.gpu->visible));
  }
  device.threads =
      options.threads > 0 ? options.threads : std::max(kernels::cpu::available_cores() / options.tensor_parallel, 1);
  if (options.precision == Precision::kFp32) device.precision = kernels::ElementType::kFp32;
  if (options.deterministic && options.long_conv == LongConv::kFft) {
    throw InputError("--deterministic cannot be used with --long-conv fft, whose bits depend on the chunks");
  }
  device.deterministic = options.deterministic;
  device.graphs = device.gpu && options.cuda_graphs;
  device.sm90 = device.gpu && options.cuda_isa == CudaIsa::kSm90;
  if (!device.gpu && options.cuda_isa != CudaIsa::kAuto) spdlog::warn("--cuda-isa has no effect on the CPU");
  device.split = options.tensor_parallel > 1;
  device.prefill_chunk = options.prefill_chunk.value_or(device.gpu ? 4096 : 512);
  device.max_batch = options.max_batch.value_or(device.gpu ? 128 : 32);
  if (options.draft != "none" || options.make_drafter) device.draft_tokens = options.draft_tokens.value_or(7);
  return device;
}

}  // namespace replisome::engine
