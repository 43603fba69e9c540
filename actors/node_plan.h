#pragma once

#include "actors/node.h"
#include "schemas/network.h"

namespace replisome::actors {

/// A node's options, checked, with their defaults filled in.
struct NodePlan {
  wire::Address listen;
  std::optional<wire::Address> advertise;
  std::vector<wire::Address> coordinators;
  int64_t local_prefill_max = 0;
  wire::Patience patience;

  /// Throws engine::InputError.
  static NodePlan from(const NodeOptions& options);
  /// What a worker that is bound to `bound` tells others.
  wire::Address advertised(const wire::Address& bound) const;
};

}  // namespace replisome::actors
