#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <thread>

#include "tests/cuda/executor/device.h"

// Streams, events and graphs. All of this is for use within a runtime_call().
namespace replisome::executor {

struct Queue;

/// How much a stream has been given.
struct Progress {
  int64_t items = 0;
  int64_t launches = 0;
  int64_t graph_launches = 0;
  double milliseconds = 0;
};

/// A point in a stream.
struct Mark {
  std::shared_ptr<Queue> queue;
  Progress progress;
};

enum class WorkKind { kLaunch, kGraphLaunch, kOther };

struct Work {
  const char* name;
  WorkKind kind;
  std::function<void()> run;
  Mark after;  // of another stream, if it has a queue
};

struct GraphNode {
  Work work;
  std::set<size_t> after;
};

struct Capture {
  Queue* origin;
  std::thread::id thread;
  cudaStreamCaptureMode mode;
  bool invalid = false;
  std::vector<GraphNode> nodes;
};

/// A point in a capture: the nodes that whatever comes next must follow.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  std::set<size_t> tails;
};

struct Queue {
  int number = 0;
  bool destroyed = false;
  std::deque<Work> waiting;
  Progress queued;
  CapturePoint captured;

  int64_t items_done() const { return queued.items - static_cast<int64_t>(waiting.size()); }
};

/// Every stream that has a handle or work. The legacy stream is the first.
std::vector<std::shared_ptr<Queue>>& all_queues();
std::shared_ptr<Queue> queue_of(cudaStream_t stream);

void submit(cudaStream_t stream, Work work);
/// Runs one item after another, while there are any. This one takes the device's mutex itself.
void run_stream_while(cudaStream_t stream, const std::function<bool()>& wanted);
void finish_all_streams();
/// The same as the host's wait, as cudaFree makes it.
void wait_for_all_streams();

/// Refuses a call that a capture forbids to this thread, and spoils that capture.
void require_no_capture();
[[noreturn]] void spoil(Capture& capture, cudaError_t status, const char* violation);

}  // namespace replisome::executor
