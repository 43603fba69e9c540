#pragma once

#include <nccl.h>

#include <string>
#include <string_view>

// NCCL is over 200 MB, and only a split model needs it, so it is opened at run time.
namespace replisome::kernels::cuda {

struct Nccl {
  decltype(&ncclGetErrorString) error_string;
  decltype(&ncclGetLastError) last_error;
  decltype(&ncclGetUniqueId) unique_id;
  decltype(&ncclCommInitRankConfig) init_rank;
  decltype(&ncclCommGetAsyncError) async_error;
  decltype(&ncclCommAbort) abort;
  decltype(&ncclMemAlloc) allocate;
  decltype(&ncclMemFree) free;
  decltype(&ncclCommRegister) register_buffer;
  decltype(&ncclAllReduce) all_reduce;
  decltype(&ncclAllGather) all_gather;
};

/// Throws NoGpu if the file is missing, or is not a recent NCCL.
Nccl load_nccl(const char* file);

/// The process's one copy, loaded by the first call.
const Nccl& nccl();

std::string nccl_failure(ncclResult_t status, std::string_view what);
void check_nccl(ncclResult_t status, std::string_view what);

}  // namespace replisome::kernels::cuda
