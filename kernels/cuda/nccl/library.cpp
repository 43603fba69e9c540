#include "kernels/cuda/nccl/library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>

#include "kernels/cuda/cuda_backend.h"

namespace replisome::kernels::cuda {
namespace {

constexpr int kOldestNccl = 22800;

[[noreturn]] void refuse_nccl(std::string_view cause) {
  throw NoGpu(fmt::format("a split needs NCCL 2.{} or later ({}); put libnccl.so.2 for CUDA 13 in LD_LIBRARY_PATH",
                          kOldestNccl / 100 % 100, cause));
}

template <class Function>
void find_in(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) refuse_nccl(dlerror());
}

}  // namespace

Nccl load_nccl(const char* file) {
  void* library = dlopen(file, RTLD_NOW);  // never closed: it has threads of its own
  if (library == nullptr) refuse_nccl(dlerror());

  decltype(&ncclGetVersion) get_version = nullptr;
  find_in(library, "ncclGetVersion", get_version);
  int version = 0;
  get_version(&version);
  if (version < kOldestNccl) refuse_nccl(fmt::format("{} has the version code {}", file, version));

  Nccl calls{};
  find_in(library, "ncclGetErrorString", calls.error_string);
  find_in(library, "ncclGetLastError", calls.last_error);
  find_in(library, "ncclGetUniqueId", calls.unique_id);
  find_in(library, "ncclCommInitRankConfig", calls.init_rank);
  find_in(library, "ncclCommGetAsyncError", calls.async_error);
  find_in(library, "ncclCommAbort", calls.abort);
  find_in(library, "ncclMemAlloc", calls.allocate);
  find_in(library, "ncclMemFree", calls.free);
  find_in(library, "ncclCommRegister", calls.register_buffer);
  find_in(library, "ncclAllReduce", calls.all_reduce);
  find_in(library, "ncclAllGather", calls.all_gather);
  return calls;
}

const Nccl& nccl() {
  static const Nccl loaded = [] {
    // The ranks share a machine. NCCL would listen on an outside interface, and it authenticates nobody.
    setenv("NCCL_SOCKET_IFNAME", "=lo", /*replace=*/0);
    return load_nccl(REPLISOME_NCCL_FILE);
  }();
  return loaded;
}

std::string nccl_failure(ncclResult_t status, std::string_view what) {
  const std::string_view detail = nccl().last_error(nullptr);  // the process's, whatever the communicator
  return fmt::format("NCCL failed in {}: {}{}{}", what, nccl().error_string(status), detail.empty() ? "" : "; ",
                     detail);
}

void check_nccl(ncclResult_t status, std::string_view what) {
  if (status != ncclSuccess) throw std::runtime_error(nccl_failure(status, what));
}

}  // namespace replisome::kernels::cuda
