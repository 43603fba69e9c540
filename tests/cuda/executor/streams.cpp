#include "tests/cuda/executor/streams.h"

#include <fmt/core.h>

#include <algorithm>

#include "tests/cuda/executor/pages.h"

// NOLINTBEGIN(readability-identifier-naming)
struct CUevent_st {
  unsigned flags = 0;
  replisome::executor::Mark mark;
  replisome::executor::CapturePoint captured;
  int queries = 0;
};
// NOLINTEND(readability-identifier-naming)

namespace replisome::executor {
namespace {

void run_until(Queue& queue, int64_t items) {
  while (queue.items_done() < items) {
    const Work& work = queue.waiting.front();
    if (work.after.queue) run_until(*work.after.queue, work.after.progress.items);
    try {
      const DeviceAccess access;
      if (work.run && device().failure == cudaSuccess) work.run();
    } catch (const std::exception& error) {
      fail_device(cudaErrorLaunchFailure, fmt::format("{} failed: {}", work.name, error.what()));
    }
    queue.waiting.pop_front();
  }
}

/// The GPU gets on while the host is busy, if the order lets it.
void let_time_pass() {
  if (device().settings.order == StreamOrder::kEager) finish_all_streams();
  if (device().settings.order != StreamOrder::kMixed) return;
  auto& random = device().random;
  auto queues = all_queues();
  std::shuffle(queues.begin(), queues.end(), random);
  for (const auto& queue : queues) {
    if (random() % 8 == 0) run_until(*queue, queue->items_done() + random() % (queue->waiting.size() + 1));
  }
}

void require_health() {
  if (device().failure != cudaSuccess) throw Refusal{device().failure};
}

void wait_for(const Mark& mark) {
  if (!mark.queue) return;
  Queue& queue = *mark.queue;
  device().counters.host_waits.push_back({queue.number, queue.queued.launches - mark.progress.launches,
                                          queue.queued.graph_launches - mark.progress.graph_launches});
  look_for_fault_file();
  let_time_pass();
  run_until(queue, mark.progress.items);
  require_health();
}

bool is_reached(const Mark& mark) { return !mark.queue || mark.queue->items_done() >= mark.progress.items; }

void count_launch(Queue& queue, Work& work) {
  const bool graph = work.kind == WorkKind::kGraphLaunch;
  ++(graph ? queue.queued.graph_launches : queue.queued.launches);
  ++(graph ? device().counters.graph_launches : device().counters.launches);
  if (device().launches_until_fault > 0 && --device().launches_until_fault == 0) work.run = fail_now;
  look_for_fault_file();
}

const Mark& mark_of(cudaEvent_t event) {
  require_no_capture();
  require(!event->captured.capture, cudaErrorCapturedEvent, "the event was recorded in a capture");
  return event->mark;
}

void follow_captured_event(Queue& queue, const CapturePoint& point) {
  Capture& capture = *point.capture;
  require(capture.origin != nullptr, cudaErrorCapturedEvent, "the event belongs to a capture that has ended");
  if (queue.captured.capture && queue.captured.capture != point.capture) {
    spoil(capture, cudaErrorStreamCaptureMerge, "it would merge two captures");
  }
  queue.captured.capture = point.capture;
  queue.captured.tails.insert(point.tails.begin(), point.tails.end());
}

}  // namespace

std::vector<std::shared_ptr<Queue>>& all_queues() {
  static auto& queues = *new std::vector{std::make_shared<Queue>()};
  return queues;
}

std::shared_ptr<Queue> queue_of(cudaStream_t stream) {
  if (stream == nullptr) {
    require_no_capture();
    return all_queues().front();
  }
  for (const auto& queue : all_queues()) {
    if (queue.get() == reinterpret_cast<Queue*>(stream) && !queue->destroyed) return queue;
  }
  throw Refusal{cudaErrorInvalidResourceHandle, "no such stream"};
}

void submit(cudaStream_t stream, Work work) {
  Queue& queue = *queue_of(stream);
  if (Capture* capture = queue.captured.capture.get()) {
    if (capture->invalid) throw Refusal{cudaErrorStreamCaptureInvalidated};
    if (work.kind == WorkKind::kGraphLaunch) spoil(*capture, cudaErrorStreamCaptureUnsupported, "a graph in a capture");
    capture->nodes.push_back({std::move(work), queue.captured.tails});
    queue.captured.tails = {capture->nodes.size() - 1};
    return;
  }
  if (work.kind != WorkKind::kOther) count_launch(queue, work);
  ++queue.queued.items;
  queue.waiting.push_back(std::move(work));
  let_time_pass();
}

void run_stream_while(cudaStream_t stream, const std::function<bool()>& wanted) {
  const std::lock_guard lock(device().mutex);
  for (const auto& queue : all_queues()) {
    if (queue.get() != reinterpret_cast<Queue*>(stream)) continue;
    while (!queue->waiting.empty() && wanted()) run_until(*queue, queue->items_done() + 1);
  }
}

void finish_all_streams() {
  auto& queues = all_queues();
  const size_t start = device().random() % queues.size();
  for (size_t i = 0; i < queues.size(); ++i) {
    Queue& queue = *queues[(start + i) % queues.size()];
    run_until(queue, queue.queued.items);
  }
  std::erase_if(queues, [](const auto& queue) { return queue->destroyed; });
}

void wait_for_all_streams() {
  require_no_capture();
  device().counters.host_waits.push_back({.stream = -1});
  finish_all_streams();
}

cudaError_t enqueue(cudaStream_t stream, const char* name, std::function<void()> work) {
  return runtime_call(name, [&] { submit(stream, {name, WorkKind::kLaunch, std::move(work)}); });
}

}  // namespace replisome::executor

// NOLINTBEGIN(readability-identifier-naming)
using namespace replisome::executor;

cudaError_t cudaDeviceSynchronize() {
  return runtime_call(__func__, [] {
    for (const auto& queue : all_queues()) {
      if (queue->captured.capture)
        spoil(*queue->captured.capture, cudaErrorStreamCaptureUnsupported, "a stream is capturing");
    }
    wait_for_all_streams();
    require_health();
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
  return runtime_call(__func__, [&] {
    require(flags == cudaStreamNonBlocking, cudaErrorNotSupported, "only non-blocking streams are modelled");
    Queue& queue = *all_queues().emplace_back(std::make_shared<Queue>());
    queue.number = ++device().streams_made;
    *pStream = reinterpret_cast<cudaStream_t>(&queue);
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto destroy = [&] {
    require(stream != nullptr, cudaErrorInvalidResourceHandle, "the legacy stream cannot be destroyed");
    queue_of(stream)->destroyed = true;  // its work still runs
  };
  return runtime_call(__func__, destroy, Needs::kNothing);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    const auto queue = queue_of(stream);
    if (queue->captured.capture)
      spoil(*queue->captured.capture, cudaErrorStreamCaptureUnsupported, "the stream is capturing");
    require_no_capture();
    wait_for({queue, queue->queued});
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return runtime_call(__func__, [&] {
    Queue& queue = *queue_of(stream);
    if (event->captured.capture) return follow_captured_event(queue, event->captured);
    if (queue.captured.capture && event->mark.queue) {
      spoil(*queue.captured.capture, cudaErrorStreamCaptureIsolation, "the event was recorded outside the capture");
    }
    submit(stream, {"a wait", WorkKind::kOther, {}, event->mark});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return runtime_call(__func__, [&] { *event = new CUevent_st{flags}; });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtime_call(
      __func__, [&] { delete event; }, Needs::kNothing);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    const auto queue = queue_of(stream);
    if ((event->flags & cudaEventDisableTiming) == 0) {
      queue->queued.milliseconds += std::uniform_real_distribution(0.01, 1.0)(device().random);
    }
    *event = {event->flags, {queue, queue->queued}, queue->captured};
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  constexpr int kPatience = 1000;  // so that a loop that polls ends
  // A query never waits for another rank, which may be lost.
  std::unique_lock lock(device().mutex, std::defer_lock);
  while (!lock.try_lock_until(std::chrono::system_clock::now() + std::chrono::milliseconds(10))) {
    if (device().waits_for_ranks) return cudaErrorNotReady;
  }
  cudaError_t answer = cudaSuccess;
  const cudaError_t status = runtime_call(__func__, [&] {
    const Mark& mark = mark_of(event);
    let_time_pass();
    if (mark.queue && ++event->queries >= kPatience) run_until(*mark.queue, mark.progress.items);
    require_health();
    if (!is_reached(mark)) answer = cudaErrorNotReady;
  });
  return status != cudaSuccess ? status : answer;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtime_call(__func__, [&] { wait_for(mark_of(event)); });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return runtime_call(__func__, [&] {
    for (cudaEvent_t event : {start, end}) {
      require(mark_of(event).queue && (event->flags & cudaEventDisableTiming) == 0, cudaErrorInvalidResourceHandle,
              "an event is untimed or was never recorded");
      require(is_reached(event->mark), cudaErrorNotReady, "an event was not waited for");
    }
    *ms = static_cast<float>(end->mark.progress.milliseconds - start->mark.progress.milliseconds);
  });
}
// NOLINTEND(readability-identifier-naming)
