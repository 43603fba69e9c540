#include "schemas/messages.h"

#include <limits>
#include <random>

namespace replisome::wire {

size_t bytes_of(const Request& request) {
  size_t bytes = request.prompt.size();
  for (const std::string& stop : request.stop) bytes += stop.size();
  return bytes;
}

std::optional<std::string> past_limits(const Request& request) {
  if (request.stop.size() > kMaxListLength) {
    return "the request has " + std::to_string(request.stop.size()) + " stop strings; a message carries at most " +
           std::to_string(kMaxListLength);
  }
  if (const size_t bytes = bytes_of(request); bytes > kMaxRequestBytes) {
    return "the prompt and stop strings have " + std::to_string(bytes) + " bytes; the limit is " +
           std::to_string(kMaxRequestBytes);
  }
  return std::nullopt;
}

uint64_t random_id() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>(1, std::numeric_limits<uint64_t>::max())(source);
}

}  // namespace replisome::wire
