#pragma once

#include "tests/cuda/executor/nccl_meeting.h"

namespace replisome::executor {

/// A collective's arguments, as they were at the call.
struct CollectiveCall {
  bool reduces = false;
  const std::byte* send = nullptr;
  std::byte* receive = nullptr;
  size_t count = 0;
  ncclDataType_t type = ncclUint8;
  int64_t number = 0;  // among its communicator's calls
  bool captured = false;

  size_t bytes() const { return count * (type == ncclBfloat16 ? 2 : 1); }
};

/// What a pretended communicator does on the device. Queued work shares it, and so may outlive the communicator.
class RankLink {
 public:
  RankLink(const ncclUniqueId& id, int rank, int ranks) : meeting_(id, rank, ranks), ranks_(ranks) {}

  /// Waits for the other ranks. Throws if they disagree about their number, or two have one GPU.
  void greet();

  /// Waits for the other ranks, however long. Throws if they made another call. After abort() it leaves poison.
  void run(const CollectiveCall& call);

  /// A GPU needs no prompting, so until abort() this runs the stream of the calls whenever another rank waits for it.
  void serve_waiting_ranks();
  void set_stream(cudaStream_t stream) { stream_ = stream; }

  void abort() { aborted_ = true; }

 private:
  Meeting meeting_;
  int ranks_;
  std::atomic<cudaStream_t> stream_ = nullptr;
  std::atomic<bool> aborted_ = false;
};

}  // namespace replisome::executor
