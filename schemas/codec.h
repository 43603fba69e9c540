#pragma once

#include <cstddef>
#include <span>
#include <stdexcept>
#include <string>

#include "schemas/messages.h"

namespace replisome::wire {

/// A frame is no message of this protocol version. The text says why.
class Unreadable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// One frame. A TransferPiece's bytes are not part of it.
std::string encode(const Message& message);
/// Takes any bytes, at any alignment. Throws Unreadable.
Message decode(std::span<const std::byte> frame);

}  // namespace replisome::wire
