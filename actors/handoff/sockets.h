#pragma once

#include "schemas/switchboard.h"

namespace replisome::actors {

/// Connections that one prefill worker keeps to one decode worker for state.
constexpr uint16_t kStripes = 4;

int handoff_io_threads();
/// State has a context to itself, so that tokens and heartbeats never wait behind it.
wire::Context make_handoff_context();
wire::SwitchboardOptions handoff_socket_options(const wire::Address& listen);

/// Has this process's allocator keep freed frames for the next ones. By default it gives their memory back to the
/// kernel, and faulting it in again costs about a quarter of the handoff's rate.
void keep_freed_frames();

}  // namespace replisome::actors
