#include "actors/handoff/sockets.h"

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
          .receive_queue = 4,
          .queue_while_connecting = true,
          .linger = std::chrono::milliseconds(0)};
}

}  // namespace replisome::actors
