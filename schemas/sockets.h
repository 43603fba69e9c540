#pragma once

#include <optional>
#include <zmq.hpp>

#include "schemas/switchboard.h"

/// One socket at a time: how it is set up, and how a message lies in its frames. No call blocks.
namespace replisome::wire {

/// Sets `bound` to the numeric address with its port. Throws std::runtime_error.
zmq::socket_t open_listener(const Context& context, const SwitchboardOptions& options, Address& bound);
/// Throws zmq::error_t, for instance when there is no descriptor left.
zmq::socket_t open_line(const Context& context, const SwitchboardOptions& options, const Address& address);

/// `route` is empty for a dialled line. Gives the reason if the message was not taken.
std::optional<std::string> send_message(zmq::socket_t& socket, const std::string& route, Message message);
/// False if nothing waits.
bool receive_frames(zmq::socket_t& socket, std::vector<zmq::message_t>& frames);
/// Reads the frames that follow the route. Throws Unreadable.
Message read_message(std::span<zmq::message_t> frames);

}  // namespace replisome::wire
