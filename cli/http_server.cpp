#include "cli/http_server.h"

#include <httplib.h>

#include <cerrno>
#include <chrono>
#include <system_error>

namespace replisome::cli {
namespace {

constexpr const char* kJsonType = "application/json";

void configure_connections(httplib::Server& server) {
  // The library's default is SO_REUSEPORT, with which a second server would silently share a port in use.
  server.set_socket_options([](socket_t socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  // An idle connection holds a thread, and holds up the exit.
  server.set_keep_alive_timeout(1);
  server.set_payload_max_length(size_t{64} << 10);
}

void add_health_routes(httplib::Server& server, std::function<bool()> ready) {
  server.Get("/v1/health/live", [](const httplib::Request&, httplib::Response& response) {
    response.set_content(R"({"status":"live"})", kJsonType);
  });
  server.Get("/v1/health/ready", [ready = std::move(ready)](const httplib::Request&, httplib::Response& response) {
    const bool is_ready = ready();
    response.status = is_ready ? 200 : 503;
    response.set_content(is_ready ? R"({"status":"ready"})" : R"({"status":"not ready"})", kJsonType);
  });
}

}  // namespace

HttpServer::HttpServer(wire::Address address, std::function<bool()> ready)
    : address_(std::move(address)), server_(std::make_unique<httplib::Server>()) {
  configure_connections(*server_);
  add_health_routes(*server_, std::move(ready));

  int port = address_.port;
  if (port == 0) {
    port = server_->bind_to_any_port(address_.host);
  } else if (!server_->bind_to_port(address_.host, port)) {
    port = -1;
  }
  if (port < 0) {
    const int error = errno;
    throw std::system_error(error, std::generic_category(), "cannot serve HTTP on " + address_.text());
  }
  address_.port = static_cast<uint16_t>(port);

  accepting_ = std::async(std::launch::async, [this] { server_->listen_after_bind(); });
  // Until then, stop() would do nothing.
  while (!server_->is_running() && accepting_.wait_for(std::chrono::milliseconds(1)) == std::future_status::timeout) {
  }
}

HttpServer::~HttpServer() {
  server_->stop();
  accepting_.wait();
}

}  // namespace replisome::cli
