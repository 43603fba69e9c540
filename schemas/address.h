#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace replisome::wire {

/// HOST:PORT, [IPV6]:PORT, or inproc://NAME for a socket of the same ZeroMQ context.
struct Address {
  std::string host;  // without brackets; the name, in process
  uint16_t port = 0;
  bool in_process = false;

  /// Throws std::invalid_argument, with a message that shows the text and the forms.
  static Address parse(std::string_view text);
  /// As parse(), but refuses port 0, at which nobody can be reached.
  static Address parse_peer(std::string_view text);

  bool is_ipv6() const { return !in_process && host.find(':') != std::string::npos; }
  bool is_wildcard() const { return host == "0.0.0.0" || host == "::"; }
  /// In the form that parse() reads.
  std::string text() const;
  /// In the form that ZeroMQ reads.
  std::string endpoint() const { return in_process ? text() : "tcp://" + text(); }
  /// Every numeric address of the host, IPv4 first; none if the name is unknown. It may wait for DNS.
  std::vector<Address> resolve() const;

  bool operator==(const Address&) const = default;
};

}  // namespace replisome::wire
