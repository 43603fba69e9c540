#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/state/cache.h"

namespace replisome::engine {

struct RankReport {
  std::string text;
  CacheSize cache;
  size_t weight_bytes = 0;
  size_t step_weight_bytes = 0;
};

/// What it was given for lasts until it goes.
using Pledge = std::shared_ptr<const void>;

/// The ranks of a split model as each of them sees them while they load it, all in the same way.
class Team {
 public:
  virtual ~Team() = default;

  virtual int rank() const = 0;
  /// Waits for each rank's report, for as long as they live.
  virtual std::vector<RankReport> compare(const RankReport& own) = 0;
  /// Its progress counts as this rank's.
  virtual Pledge watch(const kernels::Backend& backend) = 0;
  /// Progress too. Throws if the ranks are lost.
  virtual void count_matrix() = 0;
  /// Ends all ranks for this reason, from any thread. A rank after the first does not return.
  virtual void give_up(const std::string& reason) = 0;
  /// Why the ranks are lost, on any thread; empty while they are not. Only rank 0 lives to know.
  virtual std::string failure() const { return {}; }
};

}  // namespace replisome::engine
