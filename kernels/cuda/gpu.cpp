#include <fmt/core.h>

#include "kernels/cuda/context.h"
#include "kernels/cuda/gather.h"

namespace replisome::kernels::cuda {
namespace {

std::string cuda_version(int number) { return fmt::format("{}.{}", number / 1000, number % 1000 / 10); }

int count_devices() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  int driver = 0;  // stays 0 without one
  cudaDriverGetVersion(&driver);
  if (driver == 0) throw NoGpu("no NVIDIA driver is installed");
  if (status == cudaErrorInsufficientDriver) {
    throw NoGpu(fmt::format("the NVIDIA driver supports CUDA {}, and this program needs {}", cuda_version(driver),
                            cuda_version(CUDART_VERSION)));
  }
  if (status == cudaSuccess || status == cudaErrorNoDevice) {
    throw NoGpu("the NVIDIA driver shows no GPU; check CUDA_VISIBLE_DEVICES");
  }
  throw NoGpu(fmt::format("the NVIDIA driver does not start: {}", cudaGetErrorString(status)));
}

}  // namespace

Gpu open_gpu() {
  const int visible = count_devices();
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, 0), "cudaGetDeviceProperties");
  Gpu gpu{properties.name, 10 * properties.major + properties.minor, properties.multiProcessorCount,
          properties.totalGlobalMem, visible};
  if (gpu.capability < 80) {
    throw NoGpu(fmt::format("{} is sm_{}, and bf16 needs sm_80 or later", gpu.name, gpu.capability));
  }

  cudaError_t status = cudaSetDevice(0);  // makes the context
  if (status == cudaSuccess) status = find_kernel();
  if (status == cudaErrorDevicesUnavailable) {
    throw GpuBusy(fmt::format("{} is busy: another process has it in exclusive mode", gpu.name));
  }
  if (status == cudaErrorMemoryAllocation) {
    throw GpuBusy(fmt::format("{} is busy: other processes leave too little of its {:.1f} GiB to start CUDA", gpu.name,
                              static_cast<double>(gpu.memory_bytes) / (1 << 30)));
  }
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction) {
    throw NoGpu(fmt::format("{} is sm_{}, which this program was not built for", gpu.name, gpu.capability));
  }
  check(status, "opening the GPU");
  return gpu;
}

}  // namespace replisome::kernels::cuda
