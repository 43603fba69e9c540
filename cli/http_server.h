#pragma once

#include <functional>
#include <future>
#include <memory>

#include "schemas/address.h"

namespace httplib {
class Server;
}

namespace replisome::cli {

/// A process's HTTP routes, served on their own threads.
class HttpServer {
 public:
  /// `address` is numeric, and port 0 takes a free one. `ready` is called on those threads.
  /// Throws std::system_error if it cannot listen.
  HttpServer(wire::Address address, std::function<bool()> ready);
  ~HttpServer();

  const wire::Address& address() const { return address_; }

 private:
  wire::Address address_;
  std::unique_ptr<httplib::Server> server_;
  std::future<void> accepting_;
};

}  // namespace replisome::cli
