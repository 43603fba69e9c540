// NCCL's calls on a non-blocking communicator, and their contracts.
#include <fmt/core.h>
#include <nccl.h>

#include <algorithm>
#include <future>
#include <thread>

#include "tests/cuda/executor/device.h"
#include "tests/cuda/executor/nccl_link.h"

// NOLINTBEGIN(readability-identifier-naming)
struct ncclComm {
  std::shared_ptr<replisome::executor::RankLink> link;
  int ranks = 0;
  int64_t calls = 0;
  std::vector<std::span<const std::byte>> registered;

  /// What the last call left to do. It starts at the first poll, so that a caller who does not poll always notices.
  std::function<ncclResult_t()> unstarted;
  std::future<ncclResult_t> running;
  ncclResult_t state = ncclSuccess;

  std::thread server;
  std::shared_ptr<int> graphs = std::make_shared<int>();  // every recorded call holds a copy
  bool in_use = false;
};
// NOLINTEND(readability-identifier-naming)

namespace replisome::executor {
namespace {

/// With a mutex of its own, since the device's is held while a collective waits.
struct NcclState {
  std::mutex mutex;
  std::set<ncclComm_t> communicators;
  std::map<const std::byte*, size_t> pools;
  std::string last_error;
  std::atomic<bool> link_is_down = false;
};

NcclState& nccl_state() {
  static auto& only = *new NcclState;
  return only;
}

struct NcclRefusal {
  ncclResult_t status;
  std::string violation;
};

void require_of_nccl(bool condition, ncclResult_t status, const char* violation) {
  if (!condition) throw NcclRefusal{status, violation};
}

ncclResult_t nccl_call(const char* name, const std::function<ncclResult_t()>& body) {
  const auto refuse = [&](ncclResult_t status, const std::string& violation) {
    report(fmt::format("{}: {}", name, violation));
    const std::lock_guard lock(nccl_state().mutex);
    nccl_state().last_error = violation;
    return status;
  };
  try {
    return body();
  } catch (const NcclRefusal& refusal) {
    return refuse(refusal.status, refusal.violation);
  } catch (const std::exception& error) {
    return refuse(ncclInvalidUsage, error.what());
  }
}

/// One thread's use of a communicator.
class Use {
 public:
  explicit Use(ncclComm_t comm) : comm_(comm) {
    const std::lock_guard lock(nccl_state().mutex);
    require_of_nccl(nccl_state().communicators.contains(comm), ncclInvalidArgument, "no such communicator");
    require_of_nccl(!std::exchange(comm->in_use, true), ncclInvalidUsage, "another thread is using the communicator");
  }
  Use(const Use&) = delete;
  ~Use() {
    const std::lock_guard lock(nccl_state().mutex);
    comm_->in_use = false;
  }

 private:
  ncclComm_t comm_;
};

ncclResult_t leave_in_progress(ncclComm& comm, const char* name, const std::function<ncclResult_t()>& rest) {
  comm.unstarted = [name, rest] { return nccl_call(name, rest); };
  return comm.state = ncclInProgress;
}

void require_readiness(const ncclComm& comm) {
  require_of_nccl(comm.state != ncclInProgress, ncclInvalidArgument, "the last call is still in progress");
  require_of_nccl(comm.state == ncclSuccess, comm.state, "the communicator has failed");
}

bool lies_within(std::span<const std::byte> inner, std::span<const std::byte> outer) {
  return inner.data() >= outer.data() && inner.data() + inner.size() <= outer.data() + outer.size();
}

void require_sound_buffers(const ncclComm& comm, const CollectiveCall& call) {
  const std::span<const std::byte> send(call.send, call.bytes());
  const std::span<const std::byte> receive(call.receive, call.bytes() * (call.reduces ? 1 : comm.ranks));
  for (const auto buffer : {send, receive}) {
    require_of_nccl(std::ranges::any_of(comm.registered, [&](auto range) { return lies_within(buffer, range); }),
                    ncclInvalidArgument, "a buffer is not within registered memory");
  }
  require_of_nccl(send.data() + send.size() <= receive.data() || receive.data() + receive.size() <= send.data(),
                  ncclInvalidArgument, "the buffers overlap, and collectives in place are not modelled");
}

ncclResult_t start_collective(const char* name, ncclComm_t comm, cudaStream_t stream, CollectiveCall call) {
  return nccl_call(name, [&] {
    const Use use(comm);
    require_readiness(*comm);
    require_of_nccl(!call.reduces || call.type == ncclBfloat16, ncclInvalidArgument, "only bf16 sums are modelled");
    require_sound_buffers(*comm, call);
    call.number = ++comm->calls;
    return leave_in_progress(*comm, name, [=]() mutable {
      cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
      cudaStreamIsCapturing(stream, &capture);
      call.captured = capture != cudaStreamCaptureStatusNone;
      comm->link->set_stream(stream);
      const auto work = [call, link = comm->link, hold = call.captured ? comm->graphs : nullptr] { link->run(call); };
      return enqueue(stream, name, work) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
    });
  });
}

}  // namespace

void set_link_down(bool down) { nccl_state().link_is_down = down; }

}  // namespace replisome::executor

// NOLINTBEGIN(readability-identifier-naming)
using namespace replisome::executor;

ncclResult_t ncclGetVersion(int* version) {
  const std::lock_guard lock(device().mutex);
  *version = device().settings.nccl_version;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  if (result == ncclUnhandledCudaError) return "unhandled cuda error";
  return result == ncclRemoteError ? "remote error" : "a broken contract";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) {
  thread_local std::string copy;
  const std::lock_guard lock(nccl_state().mutex);
  copy = nccl_state().last_error;
  return copy.c_str();
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  return nccl_call(__func__, [&] {
    *uniqueId = make_meeting();
    return ncclSuccess;
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t* config) {
  return nccl_call(__func__, [&] {
    constexpr ncclConfig_t kFresh = NCCL_CONFIG_INITIALIZER;
    *comm = nullptr;
    require_of_nccl(config != nullptr && config->magic == kFresh.magic, ncclInvalidArgument,
                    "the configuration is not from NCCL_CONFIG_INITIALIZER");
    require_of_nccl(config->blocking == 0, ncclInvalidArgument, "only non-blocking communicators are modelled");
    require_of_nccl(rank >= 0 && rank < nranks && nranks <= Meeting::kSeats, ncclInvalidArgument, "no such rank");
    const auto link = std::make_shared<RankLink>(commId, rank, nranks);
    *comm = new ncclComm{link, nranks};
    if (nranks > 1) (*comm)->server = std::thread([link] { link->serve_waiting_ranks(); });
    const std::lock_guard lock(nccl_state().mutex);
    nccl_state().communicators.insert(*comm);
    return leave_in_progress(**comm, "ncclCommInitRankConfig", [link] {
      link->greet();
      return ncclSuccess;
    });
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  return nccl_call(__func__, [&] {
    const Use use(comm);
    if (comm->unstarted) {
      comm->running = std::async(std::launch::async, std::exchange(comm->unstarted, nullptr));
    } else if (comm->running.valid() && comm->running.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
      comm->state = comm->running.get();
    }
    *asyncError = nccl_state().link_is_down ? ncclRemoteError : comm->state;
    return ncclSuccess;
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return nccl_call(__func__, [&] {
    {
      const Use use(comm);
      const std::lock_guard lock(nccl_state().mutex);
      nccl_state().communicators.erase(comm);
    }
    comm->link->abort();
    if (comm->running.valid()) comm->running.get();
    comm->running = {};
    if (comm->server.joinable()) comm->server.join();
    while (comm->graphs.use_count() > 1) std::this_thread::sleep_for(std::chrono::milliseconds(1));  // as NCCL does
    delete comm;
    return ncclSuccess;
  });
}

ncclResult_t ncclMemAlloc(void** ptr, size_t size) {
  if (cudaMalloc(ptr, size) != cudaSuccess) return ncclUnhandledCudaError;
  const std::lock_guard lock(nccl_state().mutex);
  nccl_state().pools[static_cast<std::byte*>(*ptr)] = size;
  return ncclSuccess;
}

ncclResult_t ncclMemFree(void* ptr) {
  return nccl_call(__func__, [&] {
    std::unique_lock lock(nccl_state().mutex);
    const auto pool = nccl_state().pools.find(static_cast<std::byte*>(ptr));
    require_of_nccl(pool != nccl_state().pools.end(), ncclInvalidArgument, "the memory is not from ncclMemAlloc");
    for (ncclComm_t comm : nccl_state().communicators) {
      for (const auto range : comm->registered) {
        require_of_nccl(!lies_within(range, {pool->first, pool->second}), ncclInvalidUsage, "the memory is registered");
      }
    }
    nccl_state().pools.erase(pool);
    lock.unlock();
    return cudaFree(ptr) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
  });
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void* buff, size_t size, void** handle) {
  return nccl_call(__func__, [&] {
    const Use use(comm);
    require_readiness(*comm);
    const std::span<const std::byte> range(static_cast<std::byte*>(buff), size);
    const auto holds_it = [&](const auto& pool) { return lies_within(range, {pool.first, pool.second}); };
    const std::lock_guard lock(nccl_state().mutex);
    require_of_nccl(std::ranges::any_of(nccl_state().pools, holds_it), ncclInvalidArgument,
                    "the range is not within memory from ncclMemAlloc");
    comm->registered.push_back(range);
    *handle = buff;
    return ncclSuccess;
  });
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t /*op*/, ncclComm_t comm, cudaStream_t stream) {
  return start_collective(
      __func__, comm, stream,
      {true, static_cast<const std::byte*>(sendbuff), static_cast<std::byte*>(recvbuff), count, datatype});
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
  return start_collective(
      __func__, comm, stream,
      {false, static_cast<const std::byte*>(sendbuff), static_cast<std::byte*>(recvbuff), sendcount, datatype});
}
// NOLINTEND(readability-identifier-naming)
