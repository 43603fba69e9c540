#include "schemas/address.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <memory>
#include <stdexcept>

namespace replisome::wire {
namespace {

constexpr std::string_view kInProcess = "inproc://";

// ZeroMQ gives other characters meanings of its own, such as ';' and '*'.
bool is_host_name(std::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_';
  });
}

bool is_ipv6_literal(std::string_view text) {
  const size_t zone = text.find('%');
  in6_addr parsed{};
  return inet_pton(AF_INET6, std::string(text.substr(0, zone)).c_str(), &parsed) == 1 &&
         (zone == std::string_view::npos || is_host_name(text.substr(zone + 1)));
}

}  // namespace

Address Address::parse(std::string_view text) {
  if (text.starts_with(kInProcess) && is_host_name(text.substr(kInProcess.size()))) {
    return {.host = std::string(text.substr(kInProcess.size())), .in_process = true};
  }
  const auto malformed = [&](const char* cause) {
    return std::invalid_argument("the address '" + std::string(text) + "' " + cause +
                                 "; write HOST:PORT, such as 127.0.0.1:7410 or [::1]:7410");
  };
  if (text.find("://") != std::string_view::npos) throw malformed("is a URL");
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']')) throw malformed("has no port");

  Address address;
  const char* end = text.data() + text.size();
  const auto read = std::from_chars(text.data() + colon + 1, end, address.port);
  if (read.ec != std::errc() || read.ptr != end) throw malformed("has no port from 0 to 65535");

  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (!(bracketed ? is_ipv6_literal(host) : is_host_name(host))) throw malformed("has no valid host");
  address.host = host;
  return address;
}

Address Address::parse_peer(std::string_view text) {
  Address address = parse(text);
  if (!address.in_process && address.port == 0) {
    throw std::invalid_argument("the address '" + std::string(text) + "' has port 0, at which nothing can be reached");
  }
  return address;
}

std::string Address::text() const {
  if (in_process) return std::string(kInProcess) + host;
  return (is_ipv6() ? "[" + host + "]" : host) + ":" + std::to_string(port);
}

std::vector<Address> Address::resolve() const {
  if (in_process) return {*this};
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &first) != 0) return {};
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);

  std::vector<Address> found;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> numeric{};
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, numeric.data(), numeric.size(), nullptr, 0, NI_NUMERICHOST) !=
        0) {
      continue;
    }
    const Address address{numeric.data(), port};
    if (std::find(found.begin(), found.end(), address) == found.end()) found.push_back(address);
  }
  std::stable_partition(found.begin(), found.end(), [](const Address& address) { return !address.is_ipv6(); });
  return found;
}

}  // namespace replisome::wire
