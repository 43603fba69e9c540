#include "actors/metrics/metrics.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <map>
#include <sstream>
#include <thread>

#include "engine/engine.h"

namespace replisome::actors {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

/// The lines of one scrape: each series as it is written, without "replisome_", and its value.
class Scrape {
 public:
  explicit Scrape(const Metrics& metrics) {
    std::istringstream text(metrics.text());
    const std::string prefix = "replisome_";
    for (std::string line; std::getline(text, line);) {
      if (line.starts_with('#')) continue;
      EXPECT_TRUE(line.starts_with(prefix)) << line;
      const size_t gap = line.rfind(' ');
      const std::string series = line.substr(prefix.size(), gap - prefix.size());
      EXPECT_TRUE(values_.emplace(series, std::stod(line.substr(gap))).second) << "twice: " << line;
    }
  }

  /// -1 if there is no such series.
  double operator[](const std::string& series) const { return values_.contains(series) ? values_.at(series) : -1; }

  size_t count(const std::string& name) const { return values_of(name).size(); }

  double sum(const std::string& name) const {
    EXPECT_GT(count(name), 0) << name;
    double total = 0;
    for (const double value : values_of(name)) total += value;
    return total;
  }

 private:
  std::vector<double> values_of(const std::string& name) const {
    std::vector<double> found;
    for (const auto& [series, value] : values_) {
      if (series.substr(0, series.find('{')) == name) found.push_back(value);
    }
    return found;
  }

  std::map<std::string, double> values_;
};

wire::Worker worker_of(const std::string& model, wire::Role role = wire::Role::kDecode) {
  return {.role = role, .model = {.name = model}, .healthy = true};
}

void register_workers(Metrics& metrics, const std::vector<wire::Worker>& workers) {
  metrics.on_census({.workers = workers});
}

std::shared_ptr<engine::Engine> turned_engine() {
  return std::make_shared<engine::Engine>(engine::EngineOptions{
      .device = engine::Device::kCpu, .threads = 1, .cache_bytes = size_t{16} << 20, .own_thread = false});
}

void turn_until_idle(engine::Engine& engine) {
  while (engine.turn(std::chrono::steady_clock::now())) {
  }
}

TEST(Metrics, ACoordinatorStartsAModelsSeriesAtZero) {
  Metrics metrics(Role::kCoordinator);
  EXPECT_EQ(Scrape(metrics)[R"(requests_total{kind="generation",model_name="",outcome="unavailable"})"], 0);
  register_workers(metrics, {worker_of("m")});
  const Scrape scrape(metrics);
  for (const char* series : {
           R"(time_to_first_token_seconds_count{model_name="m"})",
           R"(inter_token_latency_seconds_count{model_name="m"})",
           R"(e2e_request_latency_seconds_count{kind="reading",model_name="m"})",
           R"(prompt_tokens_total{kind="generation",model_name="m"})",
           R"(generation_tokens_total{model_name="m"})",
           R"(failovers_total{cause="drain",model_name="m"})",
           R"(requests_total{kind="reading",model_name="m",outcome="failed"})",
           R"(coordinator_workers_lost_total{model_name="m",worker_role="prefill"})",
           R"(coordinator_workers{model_name="m",state="ready",worker_role="prefill"})",
       }) {
    EXPECT_EQ(scrape[series], 0) << series;
  }
  EXPECT_EQ(scrape.count("num_requests_running"), 0);  // which would count the workers' jobs again
}

TEST(Metrics, TokensAreCountedAsTheyComeAndPromptsWhenTheyFinish) {
  Metrics metrics(Role::kCoordinator);
  register_workers(metrics, {worker_of("m")});
  metrics.on_first_token("m", Seconds(0.3));
  metrics.on_later_token("m", Seconds(0.012));
  metrics.on_later_token("m", Seconds(0.07));
  EXPECT_EQ(Scrape(metrics).sum("generation_tokens_total"), 3);

  metrics.on_request_end({RequestKind::kGeneration, Outcome::kFinished, "m", Seconds(2), 100, 3, 64});
  metrics.on_request_end({RequestKind::kGeneration, Outcome::kCancelled, "m", Seconds(9), 500});
  metrics.on_request_end({RequestKind::kReading, Outcome::kFinished, "m", Seconds(4), 7});
  metrics.on_request_end({RequestKind::kDescription, Outcome::kFinished, "m", Seconds(1)});
  const Scrape scrape(metrics);
  EXPECT_EQ(scrape.sum("generation_tokens_total"), 3);
  EXPECT_EQ(scrape[R"(time_to_first_token_seconds_bucket{model_name="m",le="0.25"})"], 0);
  EXPECT_EQ(scrape[R"(time_to_first_token_seconds_bucket{model_name="m",le="0.5"})"], 1);
  EXPECT_EQ(scrape[R"(inter_token_latency_seconds_bucket{model_name="m",le="0.015"})"], 1);
  EXPECT_EQ(scrape[R"(inter_token_latency_seconds_bucket{model_name="m",le="0.075"})"], 2);
  EXPECT_EQ(scrape[R"(prompt_tokens_total{kind="generation",model_name="m"})"], 100);
  EXPECT_EQ(scrape[R"(prompt_tokens_total{kind="reading",model_name="m"})"], 7);
  EXPECT_EQ(scrape.sum("prompt_tokens_cached_total"), 64);
  EXPECT_EQ(scrape.sum("e2e_request_latency_seconds_sum"), 6);
  EXPECT_EQ(scrape.sum("requests_total"), 4);
}

TEST(Metrics, EachOutcomeAndCauseHasItsOwnLabel) {
  Metrics metrics(Role::kCoordinator);
  register_workers(metrics, {worker_of("m")});
  for (const auto& [outcome, label] :
       std::map<Outcome, std::string>{{Outcome::kFinished, "finished"},
                                      {Outcome::kCancelled, "cancelled"},
                                      {Outcome::kInvalid, "invalid"},
                                      {Outcome::kUnavailable, "unavailable"},
                                      {Outcome::kOverloaded, "overloaded"},
                                      {Outcome::kFailed, "failed"},
                                      {Outcome::kDeadlineExceeded, "deadline_exceeded"}}) {
    metrics.on_request_end({RequestKind::kReading, outcome, "m"});
    EXPECT_EQ(Scrape(metrics)[R"(requests_total{kind="reading",model_name="m",outcome=")" + label + "\"}"], 1) << label;
  }
  for (const auto& [cause, label] :
       std::map<FailoverCause, std::string>{{FailoverCause::kWorkerLost, "worker_lost"},
                                            {FailoverCause::kAttemptFailed, "attempt_failed"},
                                            {FailoverCause::kDrain, "drain"},
                                            {FailoverCause::kResumed, "resumed"}}) {
    metrics.on_failover("m", cause);
    EXPECT_EQ(Scrape(metrics)["failovers_total{cause=\"" + label + R"(",model_name="m"})"], 1) << label;
  }
}

TEST(Metrics, ARefusedRequestBelongsToTheOnlyModel) {
  Metrics metrics(Role::kCoordinator);
  const auto refuse_with = [&](const std::vector<wire::Worker>& workers) {
    register_workers(metrics, workers);
    metrics.on_request_end({RequestKind::kGeneration, Outcome::kUnavailable});
  };
  refuse_with({});
  refuse_with({worker_of("old")});
  refuse_with({});  // still for "old"
  refuse_with({worker_of("old"), worker_of("new")});
  refuse_with({worker_of("new")});
  const Scrape scrape(metrics);
  EXPECT_EQ(scrape[R"(requests_total{kind="generation",model_name="",outcome="unavailable"})"], 2);
  EXPECT_EQ(scrape[R"(requests_total{kind="generation",model_name="old",outcome="unavailable"})"], 2);
  EXPECT_EQ(scrape[R"(requests_total{kind="generation",model_name="new",outcome="unavailable"})"], 1);
}

TEST(Metrics, TheCensusCountsWorkersAndReturnsToZero) {
  Metrics metrics(Role::kCoordinator);
  std::vector<wire::Worker> workers(5, worker_of("m"));
  workers[0].role = wire::Role::kPrefill;
  workers[1].draining = true;
  workers[2].healthy = false;
  workers.push_back(worker_of("m", static_cast<wire::Role>(9)));
  metrics.on_census({workers, 3, 10, 4, 100});
  const Scrape full(metrics);
  EXPECT_EQ(full[R"(coordinator_workers{model_name="m",state="ready",worker_role="prefill"})"], 1);
  EXPECT_EQ(full[R"(coordinator_workers{model_name="m",state="ready",worker_role="decode"})"], 2);
  EXPECT_EQ(full[R"(coordinator_workers{model_name="m",state="draining",worker_role="decode"})"], 1);
  EXPECT_EQ(full[R"(coordinator_workers{model_name="m",state="unhealthy",worker_role="decode"})"], 1);
  EXPECT_EQ(full.sum("coordinator_workers"), 5);
  EXPECT_EQ(full["coordinator_clients"], 3);
  EXPECT_EQ(full["coordinator_requests"], 10);
  EXPECT_EQ(full["coordinator_parked_requests"], 4);
  EXPECT_EQ(full["coordinator_requests_limit"], 100);

  for (const wire::Worker& worker : workers) metrics.on_worker_lost(worker);
  register_workers(metrics, {});
  const Scrape empty(metrics);
  EXPECT_EQ(empty.sum("coordinator_workers"), 0);
  EXPECT_EQ(empty[R"(coordinator_workers_lost_total{model_name="m",worker_role="decode"})"], 4);
  EXPECT_EQ(empty[R"(coordinator_workers_lost_total{model_name="m",worker_role="prefill"})"], 1);
}

TEST(Metrics, ANameThatNoWorkerHasNeverBecomesALabel) {
  Metrics metrics(Role::kCoordinator);
  metrics.on_failover("GATTACA", FailoverCause::kResumed);
  metrics.on_request_end({RequestKind::kGeneration, Outcome::kUnavailable, "GATTACA"});
  EXPECT_THAT(metrics.text(), Not(HasSubstr("GATTACA")));
  EXPECT_EQ(Scrape(metrics)[R"(failovers_total{cause="resumed",model_name="other"})"], 1);
}

TEST(Metrics, ModelsAndRoutesAreBoundedAndNoCountIsLost) {
  Metrics metrics(Role::kCoordinator);
  std::vector<wire::Worker> workers;
  for (int i = 0; i < 100; ++i) workers.push_back(worker_of(std::to_string(i)));
  register_workers(metrics, workers);
  for (const wire::Worker& worker : workers) {
    metrics.on_later_token(worker.model.name, Seconds(1));
    metrics.on_http_response(worker.model.name, 200);
  }
  const Scrape scrape(metrics);
  for (const char* name : {"generation_tokens_total", "http_responses_total"}) {
    EXPECT_EQ(scrape.count(name), 33) << name;
    EXPECT_EQ(scrape.sum(name), 100) << name;
  }
  EXPECT_EQ(scrape.sum("coordinator_workers"), 100);
}

TEST(Metrics, AModelsNameStaysText) {
  Metrics metrics(Role::kCoordinator);
  register_workers(metrics, {worker_of("é \"7b\"} 1\nup 0\\\xff")});
  EXPECT_EQ(Scrape(metrics)[R"(generation_tokens_total{model_name="é \"7b\"} 1\nup 0\\�"})"], 0) << metrics.text();
}

TEST(Metrics, EveryRoleHasReadinessAndResponsesWhileItLoads) {
  Metrics metrics(Role::kPrefill);
  metrics.on_http_response("/v1/health/ready", 503);
  metrics.on_http_response("/v1/health/ready", 503);
  const Scrape loading(metrics);
  EXPECT_EQ(loading[R"(ready{role="prefill"})"], 0);
  EXPECT_EQ(loading[R"(http_responses_total{code="503",role="prefill",route="/v1/health/ready"})"], 2);
  EXPECT_GT(loading.sum("process_resident_memory_bytes"), 1 << 20);
  EXPECT_NEAR(loading.sum("process_start_time_seconds"), static_cast<double>(std::time(nullptr)), 3600);
  EXPECT_EQ(loading.count("requests_total"), 0);

  bool ready = true;
  metrics.watch_readiness([&] { return ready; });
  EXPECT_EQ(Scrape(metrics).sum("ready"), 1);
  ready = false;
  EXPECT_EQ(Scrape(metrics).sum("ready"), 0);
}

TEST(Metrics, AWorkerCountsHandoffsFromZero) {
  const auto engine = turned_engine();
  Metrics metrics(Role::kDecode);
  metrics.watch(engine);
  const std::string labels = "{model_name=\"" + engine->info().name + R"(",role="decode"})";
  const Scrape start(metrics);
  for (const char* name : {"num_requests_running", "num_requests_waiting", "kv_cache_usage_perc",
                           "prefix_cache_queries_total", "prefix_cache_hits_total", "handoffs_total",
                           "handoff_bytes_total", "handoff_seconds_count", "spec_decode_num_drafts_total",
                           "spec_decode_num_draft_tokens_total", "spec_decode_num_accepted_tokens_total"}) {
    EXPECT_EQ(start[name + labels], 0) << name;
  }
  metrics.on_state_sent(7);
  metrics.on_state_received(5'000'000'001, Seconds(0.5));
  metrics.on_handoff_failed();
  metrics.on_handoff_failed();
  const Scrape scrape(metrics);
  EXPECT_EQ(scrape.sum("handoffs_total"), 1);
  EXPECT_EQ(scrape.sum("handoff_bytes_total"), 5'000'000'001);
  EXPECT_EQ(scrape.sum("handoff_sent_bytes_total"), 7);
  EXPECT_EQ(scrape.sum("handoff_seconds_sum"), 0.5);
  EXPECT_EQ(scrape.sum("handoff_failures_total"), 2);
}

TEST(Metrics, EachScrapeReadsTheEngineAndDoesNotKeepIt) {
  auto engine = turned_engine();
  Metrics metrics(Role::kAll);
  metrics.watch(engine);
  const int slots = engine->info().slots;
  const engine::Job job = engine->prepare({.prompt = "ACGT", .max_new_tokens = 5, .ignore_eos = true});
  engine->generate(job, [](const engine::Event&) {});
  turn_until_idle(*engine);
  for (int i = 0; i < slots + 2; ++i) engine->reserve(job, [](const engine::Event&) {});
  turn_until_idle(*engine);

  metrics.text();  // an earlier scrape adds nothing
  const Scrape full(metrics);
  const int reserved = slots / 2;  // the most that one flow may have
  EXPECT_EQ(full.sum("num_requests_running"), reserved);
  EXPECT_EQ(full.sum("num_requests_waiting"), slots + 2 - reserved);
  EXPECT_EQ(full.sum("slot_usage_perc"), 0.5);
  EXPECT_NEAR(full.sum("kv_cache_usage_perc") * engine->info().pages, reserved, 1e-6);  // a page each
  EXPECT_EQ(full.sum("computed_prompt_tokens_total"), 4);
  EXPECT_EQ(full.sum("sampled_tokens_total"), 5);
  EXPECT_EQ(full.sum("engine_healthy"), 1);

  engine.reset();
  const Scrape gone(metrics);
  EXPECT_EQ(gone.sum("engine_healthy"), 0);
  EXPECT_EQ(gone.sum("num_requests_running"), 0);
  EXPECT_EQ(gone.sum("kv_cache_usage_perc"), 0);
  EXPECT_EQ(gone.sum("sampled_tokens_total"), 5);
}

TEST(Metrics, ScrapesBesideTheRolesLoseNothing) {
  Metrics metrics(Role::kCoordinator);
  std::atomic<bool> done = false;
  auto scrapes = std::async(std::launch::async, [&] {
    while (!done) metrics.text();
  });
  const auto relay = [&](const std::string& model) {
    register_workers(metrics, {worker_of(model)});
    for (int i = 0; i < 50'000; ++i) metrics.on_later_token(model, Seconds(0.01));
  };
  std::thread other(relay, "a");
  relay("b");
  other.join();
  done = true;
  scrapes.get();
  const Scrape scrape(metrics);
  EXPECT_EQ(scrape.sum("generation_tokens_total"), 100'000);
  EXPECT_EQ(scrape.sum("inter_token_latency_seconds_count"), 100'000);
}

}  // namespace
}  // namespace replisome::actors
