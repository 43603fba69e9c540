#include "actors/metrics/metrics.h"

#include <prometheus/text_serializer.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <vector>

#include "actors/metrics/coordinator_series.h"
#include "actors/metrics/process_series.h"
#include "actors/metrics/worker_series.h"

namespace replisome::actors {
namespace {

const char* role_label(Role role) {
  switch (role) {
    case Role::kCoordinator:
      return "coordinator";
    case Role::kPrefill:
      return "prefill";
    case Role::kDecode:
      return "decode";
    case Role::kAll:
      break;
  }
  return "all";
}

}  // namespace

struct Metrics::Parts {
  prometheus::Registry registry;
  const metrics::SeriesMaker with_role;
  metrics::ProcessSeries process{with_role};
  std::optional<metrics::CoordinatorSeries> coordinator;
  std::atomic<metrics::WorkerSeries*> worker = nullptr;  // points at `watched`, for the roles' threads

  std::mutex scraping;  // guards the rest
  std::optional<metrics::WorkerSeries> watched;
  std::vector<int> rank_pids;
  std::function<bool()> ready;

  explicit Parts(Role role) : with_role(metrics::SeriesMaker(registry).with("role", role_label(role))) {
    if (role == Role::kCoordinator || role == Role::kAll) coordinator.emplace(metrics::SeriesMaker(registry));
  }
};

Metrics::Metrics(Role role) : parts_(std::make_unique<Parts>(role)) {}
Metrics::~Metrics() = default;

void Metrics::watch(const std::shared_ptr<const engine::Engine>& engine) {
  if (!engine) return;
  const std::lock_guard lock(parts_->scraping);
  if (parts_->watched) throw std::logic_error("a process has the metrics of only one engine");
  parts_->worker = &parts_->watched.emplace(parts_->with_role, engine);
  parts_->rank_pids = engine->info().rank_pids;
}

void Metrics::watch_readiness(std::function<bool()> ready) {
  const std::lock_guard lock(parts_->scraping);
  parts_->ready = std::move(ready);
}

void Metrics::watch_route(std::string_view route) {
  for (const int status : {200, 422, 429, 500, 502, 503, 504}) parts_->process.responses(route, status);
}

void Metrics::on_http_response(std::string_view route, int status) {
  parts_->process.responses(route, status).Increment();
}

std::string Metrics::text() const {
  {
    const std::lock_guard lock(parts_->scraping);
    parts_->process.refresh(parts_->ready && parts_->ready(), parts_->rank_pids);
    if (parts_->watched) parts_->watched->refresh();
  }
  return prometheus::TextSerializer().Serialize(parts_->registry.Collect());
}

void Metrics::on_first_token(const std::string& model, Seconds since_arrival) {
  if (parts_->coordinator) parts_->coordinator->count_first_token(model, since_arrival);
}

void Metrics::on_later_token(const std::string& model, Seconds since_last_token) {
  if (parts_->coordinator) parts_->coordinator->count_later_token(model, since_last_token);
}

void Metrics::on_request_end(const RequestSummary& summary) {
  if (parts_->coordinator) parts_->coordinator->count_end(summary);
}

void Metrics::on_failover(const std::string& model, FailoverCause cause) {
  if (parts_->coordinator) parts_->coordinator->count_failover(model, cause);
}

void Metrics::on_worker_lost(const wire::Worker& worker) {
  if (parts_->coordinator) parts_->coordinator->count_lost(worker);
}

void Metrics::on_census(const Census& census) {
  if (parts_->coordinator) parts_->coordinator->take(census);
}

void Metrics::on_state_sent(uint64_t bytes) {
  if (auto* worker = parts_->worker.load()) worker->count_sent(bytes);
}

void Metrics::on_state_received(uint64_t bytes, Seconds duration) {
  if (auto* worker = parts_->worker.load()) worker->count_received(bytes, duration);
}

void Metrics::on_handoff_failed() {
  if (auto* worker = parts_->worker.load()) worker->count_failure();
}

}  // namespace replisome::actors
