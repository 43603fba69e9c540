#include "actors/handoff/sockets.h"

#include <malloc.h>
#include <sched.h>

#include <algorithm>

#include "engine/state/transfer.h"

namespace replisome::actors {

wire::Context make_handoff_context() {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof(cores), &cores);
  return wire::make_context(std::clamp<int>(CPU_COUNT(&cores) / 2, 1, kStripes));
}

wire::SwitchboardOptions handoff_socket_options(const wire::Address& listen) {
  return {.listen = listen,
          .max_frame_bytes = engine::kMaxPieceBytes,
          .send_queue = 16,
          .receive_queue = 2,  // a frame is then still in the processor's cache when it is checked and copied
          .queue_while_connecting = true,
          .linger = std::chrono::milliseconds(0)};
}

void keep_freed_frames() {
  mallopt(M_MMAP_THRESHOLD, 2 * engine::kMaxPieceBytes);
  mallopt(M_TRIM_THRESHOLD, 4 * engine::kMaxPieceBytes);
}

}  // namespace replisome::actors
