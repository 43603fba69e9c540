#include "schemas/sockets.h"

#include <cerrno>
#include <stdexcept>

#include "schemas/codec.h"

namespace replisome::wire {
namespace {

/// Repeats a call that a signal has interrupted.
template <class Call>
int uninterrupted(Call call) {
  int result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

zmq::socket_t open_socket(const Context& context, zmq::socket_type type, const SwitchboardOptions& options,
                          const Address& address) {
  zmq::socket_t socket(*static_cast<zmq::context_t*>(context.get()), type);
  socket.set(zmq::sockopt::linger, static_cast<int>(options.linger.count()));
  socket.set(zmq::sockopt::maxmsgsize, static_cast<int64_t>(options.max_frame_bytes));
  socket.set(zmq::sockopt::rcvhwm, options.receive_queue);
  socket.set(zmq::sockopt::ipv6, address.is_ipv6());
  // Heartbeats end a vanished peer's work, but only this closes its connection.
  socket.set(zmq::sockopt::tcp_keepalive, 1);
  socket.set(zmq::sockopt::tcp_keepalive_idle, 60);
  socket.set(zmq::sockopt::tcp_keepalive_intvl, 10);
  return socket;
}

bool send_frame(zmq::socket_t& socket, zmq::message_t frame, bool more) {
  const int flags = ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0);
  return uninterrupted([&] { return zmq_msg_send(frame.handle(), socket.handle(), flags); }) >= 0;
}

zmq::message_t lend_bytes(TransferPiece& piece) {
  using Owner = std::shared_ptr<const void>;
  const auto release = [](void*, void* owner) { delete static_cast<Owner*>(owner); };
  return {const_cast<std::byte*>(piece.bytes.data()), piece.bytes.size(), release, new Owner(std::move(piece.owner))};
}

std::span<const std::byte> bytes_in(const zmq::message_t& frame) { return {frame.data<std::byte>(), frame.size()}; }

}  // namespace

Context make_context(int io_threads) { return std::make_shared<zmq::context_t>(io_threads, 65535); }

zmq::socket_t open_listener(const Context& context, const SwitchboardOptions& options, Address& bound) {
  const std::string failure = "cannot listen on " + options.listen->text() + ": ";
  const std::vector<Address> numeric = options.listen->resolve();
  if (numeric.empty()) throw std::runtime_error(failure + "the host name is unknown");
  bound = numeric.front();
  try {
    zmq::socket_t socket = open_socket(context, zmq::socket_type::router, options, bound);
    socket.set(zmq::sockopt::router_mandatory, true);
    socket.set(zmq::sockopt::sndhwm, options.send_queue);
    socket.set(zmq::sockopt::backlog, 4096);
    socket.bind(bound.endpoint());
    if (!bound.in_process) {
      const std::string endpoint = socket.get(zmq::sockopt::last_endpoint);
      bound.port = static_cast<uint16_t>(std::stoi(endpoint.substr(endpoint.rfind(':') + 1)));
    }
    return socket;
  } catch (const zmq::error_t& error) {
    throw std::runtime_error(failure + error.what());
  }
}

zmq::socket_t open_line(const Context& context, const SwitchboardOptions& options, const Address& address) {
  zmq::socket_t socket = open_socket(context, zmq::socket_type::dealer, options, address);
  socket.set(zmq::sockopt::sndhwm, 0);
  socket.set(zmq::sockopt::immediate, !options.queue_while_connecting);
  socket.set(zmq::sockopt::reconnect_ivl_max, 500);
  socket.set(zmq::sockopt::connect_timeout, 5000);
  if (uninterrupted([&] { return zmq_connect(socket.handle(), address.endpoint().c_str()); }) < 0) throw zmq::error_t();
  return socket;
}

std::optional<std::string> send_message(zmq::socket_t& socket, const std::string& route, Message message) {
  constexpr const char* kClosed = "the connection closed";
  if (!route.empty() && !send_frame(socket, zmq::message_t(route), true)) {
    return errno == EAGAIN ? "it does not read what is sent to it" : kClosed;
  }
  auto* piece = std::get_if<TransferPiece>(&message);
  if (!send_frame(socket, zmq::message_t(encode(message)), piece != nullptr)) return kClosed;
  if (piece != nullptr && !send_frame(socket, lend_bytes(*piece), false)) return kClosed;
  return std::nullopt;
}

bool receive_frames(zmq::socket_t& socket, std::vector<zmq::message_t>& frames) {
  frames.clear();
  do {
    zmq::message_t& frame = frames.emplace_back();
    if (uninterrupted([&] { return zmq_msg_recv(frame.handle(), socket.handle(), ZMQ_DONTWAIT); }) < 0) return false;
  } while (frames.back().more());
  return true;
}

Message read_message(std::span<zmq::message_t> frames) {
  if (frames.empty()) throw Unreadable("a message has no frame");
  Message message = decode(bytes_in(frames[0]));
  auto* piece = std::get_if<TransferPiece>(&message);
  if (const size_t expected = piece != nullptr ? 2 : 1; frames.size() != expected) {
    throw Unreadable("a message has " + std::to_string(frames.size()) + " frames in place of " +
                     std::to_string(expected));
  }
  if (piece != nullptr) {
    const auto frame = std::make_shared<const zmq::message_t>(std::move(frames[1]));
    piece->bytes = bytes_in(*frame);
    piece->owner = frame;
  }
  return message;
}

}  // namespace replisome::wire
