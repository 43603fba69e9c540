#include "tests/cuda/executor/nccl_link.h"

#include <fmt/core.h>

#include <cstring>
#include <thread>

#include "kernels/bf16.h"
#include "tests/cuda/executor/pages.h"
#include "tests/cuda/executor/streams.h"

namespace replisome::executor {
namespace {

using Messages = std::vector<const Meeting::Message*>;

void require_one_subject(const Messages& messages) {
  for (size_t rank = 1; rank < messages.size(); ++rank) {
    if (std::strcmp(messages[rank]->subject, messages[0]->subject) == 0) continue;
    throw std::runtime_error(
        fmt::format("rank 0 is at {}, and rank {} at {}", messages[0]->subject, rank, messages[rank]->subject));
  }
}

/// As round a ring: each stretch of the values starts at another rank, and every addition is rounded.
void add_in_a_ring(const Messages& messages, const CollectiveCall& call, size_t offset, size_t bytes) {
  using kernels::Bf16;
  auto* sums = reinterpret_cast<Bf16*>(call.receive + offset);
  for (size_t i = 0; i < bytes / sizeof(Bf16); ++i) {
    const size_t start = (offset / sizeof(Bf16) + i) * messages.size() / call.count;
    const auto value_of = [&](size_t hop) {
      return reinterpret_cast<const Bf16*>(messages[(start + hop) % messages.size()]->bytes)[i];
    };
    Bf16 sum = value_of(0);
    for (size_t hop = 1; hop < messages.size(); ++hop) sum = kernels::to_bf16(to_float(sum) + to_float(value_of(hop)));
    sums[i] = sum;
  }
}

}  // namespace

void RankLink::greet() {
  const int gpu = visible_devices().at(0);
  const Messages messages =
      meeting_.exchange(fmt::format("a start with {} ranks", ranks_), std::as_bytes(std::span(&gpu, 1)), aborted_);
  require_one_subject(messages);
  for (size_t rank = 0; rank < messages.size(); ++rank) {
    for (size_t other = 0; other < rank; ++other) {
      if (std::memcmp(messages[rank]->bytes, messages[other]->bytes, sizeof(gpu)) != 0) continue;
      throw std::runtime_error(fmt::format("ranks {} and {} share a GPU", other, rank));
    }
  }
}

void RankLink::run(const CollectiveCall& call) {
  const std::string name = call.reduces ? "all-reduce" : "all-gather";
  const std::string subject =
      fmt::format("call {}, an {} of {} {}{}", call.number, name, call.count,
                  call.type == ncclBfloat16 ? "bf16" : "bytes", call.captured ? " in a graph" : "");
  ++(call.reduces ? device().counters.all_reduces : device().counters.all_gathers);
  const size_t received_bytes = call.bytes() * (call.reduces ? 1 : ranks_);
  for (size_t offset = 0; offset < call.bytes(); offset += Meeting::kMessageBytes) {
    const size_t bytes = std::min(Meeting::kMessageBytes, call.bytes() - offset);
    device().waits_for_ranks = true;
    const Messages messages = meeting_.exchange(subject, {call.send + offset, bytes}, aborted_);
    device().waits_for_ranks = false;
    if (messages.empty()) return fill_device_memory(call.receive, kPoison, received_bytes);
    require_one_subject(messages);
    if (call.reduces) add_in_a_ring(messages, call, offset, bytes);
    for (int rank = 0; rank < ranks_ && !call.reduces; ++rank) {
      std::memcpy(call.receive + rank * call.bytes() + offset, messages[rank]->bytes, bytes);
    }
  }
  if (device().settings.garbles_collectives && received_bytes > 0) call.receive[received_bytes - 1] ^= std::byte{0x40};
}

void RankLink::serve_waiting_ranks() {
  while (!aborted_) {
    std::this_thread::sleep_for(std::chrono::microseconds(500));
    if (stream_ == nullptr || !meeting_.is_awaited()) continue;
    run_stream_while(stream_, [&] { return meeting_.is_awaited(); });
  }
}

}  // namespace replisome::executor
