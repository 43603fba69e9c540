#include "cli/cluster.h"

#include <spdlog/spdlog.h>

#include <chrono>
#include <stdexcept>

namespace replisome::cli {

void ClusterOptions::declare(Flags& flags) {
  flags.group("Cluster");
  flags.texts("--connect", "HOST:PORT", connect, "A running cluster's coordinator, in place of the model options");
  model.declare(flags);
}

void ClusterOptions::check(const Flags& flags) const {
  if (!connect.empty()) ModelOptions::refuse(flags, "with --connect: the cluster's workers have chosen their model");
}

Cluster::Cluster(const ClusterOptions& options) {
  if (!options.connect.empty()) {
    client_ = std::make_unique<Client>(options.connect);
    return;
  }
  engine_ = options.model.load(actors::Role::kAll);
  // Workers that register within one process are no news.
  const spdlog::level::level_enum level = spdlog::get_level();
  spdlog::set_level(spdlog::level::warn);
  node_ = std::make_unique<actors::Node>(actors::NodeOptions{.local_prefill_max = options.model.local_prefill_max},
                                         engine_);
  if (!node_->wait_until_ready(std::chrono::minutes(1))) throw std::runtime_error("the embedded cluster did not start");
  client_ = std::make_unique<Client>(std::vector{node_->address()}, ClientOptions{.context = node_->context()});
  spdlog::set_level(level);
}

}  // namespace replisome::cli
