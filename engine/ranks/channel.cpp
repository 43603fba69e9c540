#include "engine/ranks/channel.h"

#include <sys/socket.h>

namespace replisome::engine {
namespace {

template <class Byte, class Transfer>
void transfer_all(std::span<Byte> bytes, const Transfer& transfer) {
  while (!bytes.empty()) {
    const ssize_t done = transfer(bytes);
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) throw ChannelClosed();
    bytes = bytes.subspan(done);
  }
}

}  // namespace

void Channel::send(const Outgoing& message) const {
  const auto some = [&](auto bytes) { return ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL); };
  const size_t size = message.bytes().size();
  transfer_all(std::as_bytes(std::span(&size, 1)), some);
  transfer_all(message.bytes(), some);
}

Incoming Channel::receive() const {
  const auto some = [&](auto bytes) { return recv(socket_.get(), bytes.data(), bytes.size(), MSG_WAITALL); };
  size_t size = 0;
  transfer_all(std::as_writable_bytes(std::span(&size, 1)), some);
  std::vector<std::byte> bytes(size);
  transfer_all(std::span(bytes), some);
  return Incoming(std::move(bytes));
}

void Channel::close() const { shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace replisome::engine
