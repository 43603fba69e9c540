#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "actors/metrics/metrics.h"
#include "actors/node.h"
#include "cli/http/server.h"
#include "cli/serve/serve_options.h"
#include "replisome/client.h"

namespace replisome::cli {

/// What a `serve` process runs: its node, its HTTP server, and the client through which the one reaches the other.
class Service {
 public:
  /// Answers probes and metrics from now on. Throws std::system_error if either address cannot be bound.
  explicit Service(const ServeOptions& options);

  /// `engine` is empty for a coordinator.
  void start(std::shared_ptr<engine::Engine> engine);
  std::string http_address() const { return server_.address().text(); }

  /// These four after start().
  const std::string& address() const { return node_->address(); }
  /// Why a split model has lost its ranks, which nothing but a restart brings back; else empty.
  std::string lost_ranks() const;
  void drain();
  bool drained() const { return node_->drained() && server_.is_idle(); }

 private:
  bool ready() const { return started_ && !draining_ && node_->ready(); }
  http::ServerOptions server_options();

  const ServeOptions& options_;
  const std::shared_ptr<actors::Metrics> metrics_;
  std::shared_ptr<engine::Engine> engine_;
  std::unique_ptr<actors::Node> node_;
  std::optional<Client> client_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> draining_ = false;
  http::Server server_;  // last, since its threads use the others until it is gone
};

}  // namespace replisome::cli
