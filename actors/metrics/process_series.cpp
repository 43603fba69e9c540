#include "actors/metrics/process_series.h"

#include "actors/process_usage.h"

namespace replisome::actors::metrics {
namespace {

constexpr size_t kMostRoutes = 32;

}  // namespace

ProcessSeries::ProcessSeries(SeriesMaker maker)
    : maker_(std::move(maker)),
      ready_(maker_.gauge("ready", "1 while the process takes work, as /v1/health/ready says.")),
      cpu_seconds_(maker_.counter("process_cpu_seconds_total", "CPU time of the process and its other ranks.")),
      resident_bytes_(
          maker_.gauge("process_resident_memory_bytes", "Resident host memory of the process and its other ranks.")) {
  maker_.gauge("process_start_time_seconds", "When the process started, in Unix time.").SetToCurrentTime();
}

Counter& ProcessSeries::responses(std::string_view route, int status) {
  {
    const std::lock_guard lock(mutex_);
    if (routes_.size() < kMostRoutes) routes_.emplace(route);
    if (!routes_.contains(route)) route = "other";
  }
  return maker_.with("route", std::string(route))
      .with("code", std::to_string(status))
      .counter("http_responses_total", "HTTP responses, by route and status code.");
}

void ProcessSeries::refresh(bool ready, const std::vector<int>& rank_pids) {
  ready_.Set(ready ? 1 : 0);
  ProcessUsage all;
  for (const ProcessUsage& rank : usage_of_processes(rank_pids)) {
    all.cpu_seconds += rank.cpu_seconds;
    all.resident_bytes += rank.resident_bytes;
  }
  raise_to(cpu_seconds_, all.cpu_seconds);
  resident_bytes_.Set(static_cast<double>(all.resident_bytes));
}

}  // namespace replisome::actors::metrics
