#pragma once

#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "actors/metrics/series.h"

namespace replisome::actors::metrics {

/// What every role has, from its start.
class ProcessSeries {
 public:
  explicit ProcessSeries(SeriesMaker maker);

  Counter& responses(std::string_view route, int status);
  /// Before a scrape; one at a time. The other ranks of a split model count as parts of this process.
  void refresh(bool ready, const std::vector<int>& rank_pids);

 private:
  const SeriesMaker maker_;
  Gauge& ready_;
  Counter& cpu_seconds_;
  Gauge& resident_bytes_;
  std::mutex mutex_;
  std::set<std::string, std::less<>> routes_;
};

}  // namespace replisome::actors::metrics
