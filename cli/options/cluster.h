#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "actors/node.h"
#include "cli/options/flags.h"
#include "cli/options/model_options.h"
#include "replisome/client.h"

namespace replisome::cli {

constexpr const char* kDefaultCoordinator = "127.0.0.1:7410";

/// What goes with --connect.
void declare_client(Flags& flags, ClientOptions& options);

/// A running cluster to connect to, or else the model of an embedded one.
struct ClusterOptions {
  std::vector<std::string> connect;
  ClientOptions client;
  std::chrono::milliseconds timeout{0};  // of each request
  ModelOptions model;

  void declare(Flags& flags);
  /// Throws InputError if the user gave options of both.
  void check(const Flags& flags) const;
  /// For many requests that take turns with other users' as one, and wait out an overload.
  Terms bulk_terms() const { return {.timeout = timeout, .group = 1, .retry_overloaded = true}; }
};

/// A connected client, with the embedded cluster behind it where there is one.
class Cluster {
 public:
  explicit Cluster(const ClusterOptions& options);
  /// Logs why an embedded engine lost its ranks, since its requests tell only that no worker was left.
  ~Cluster();

  Client& client() { return *client_; }
  /// Null unless the cluster is embedded.
  engine::Engine* engine() { return engine_.get(); }

 private:
  std::shared_ptr<engine::Engine> engine_;
  std::unique_ptr<actors::Node> node_;
  std::unique_ptr<Client> client_;
};

}  // namespace replisome::cli
