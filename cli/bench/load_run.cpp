#include "cli/bench/load_run.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <list>
#include <set>
#include <thread>

#include "cli/io/text.h"

namespace replisome::cli {
namespace {

/// The client notes when each token arrives, so one thread can collect them at leisure.
class LoadRun {
 public:
  LoadRun(const LoadPlan& plan, Client& client, std::chrono::milliseconds timeout)
      : plan_(plan), client_(client), timeout_(timeout), results_(plan, warm_up()) {}

  LoadResults run() {
    const std::vector<Arrival> arrivals = arrivals_of(plan_);
    spdlog::info("sending {} requests over {:.1f} s", arrivals.size(), arrivals.back().at_ms / 1000);
    start_ = std::chrono::steady_clock::now();
    for (size_t i = 0; i < arrivals.size(); ++i) {
      GenerateRequest request = load_request(plan_, arrivals[i], i, prompts_);
      request.terms.timeout = timeout_;
      while (!cluster_lost_ && now_ms() < arrivals[i].at_ms) idle_until(arrivals[i].at_ms);
      send(std::move(request), arrivals[i].at_ms);
    }
    while (!open_.empty()) idle_until(collect_at_ms_);
    return std::move(results_);
  }

 private:
  static constexpr double kCollectionMs = 50;

  struct Open {
    Stream stream;
    LoadOutcome outcome;
  };

  Model warm_up() {
    const GenerateResult probed =
        client_.generate(BenchPrompts::probe({.timeout = timeout_, .retry_overloaded = true}));
    prompts_ = BenchPrompts::after(probed);
    return probed.model;
  }

  double now_ms() const {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_).count();
  }

  void send(GenerateRequest request, double due_ms) {
    LoadOutcome outcome{
        .prompt_tokens = std::ssize(request.prompt) + prompts_.start_tokens, .due_ms = due_ms, .sent_ms = now_ms()};
    if (!cluster_lost_) {
      try {
        open_.push_back({client_.stream(std::move(request)), outcome});
        return;
      } catch (const Error& error) {
        spdlog::warn("no more requests are sent: {}", printable(error.what()));
        cluster_lost_ = true;
      }
    }
    outcome.ended_ms = outcome.sent_ms;
    outcome.error = ErrorCode::kUnavailable;
    results_.add(outcome);
  }

  void idle_until(double time_ms) {
    std::this_thread::sleep_for(
        std::chrono::duration<double, std::milli>(std::min(time_ms, collect_at_ms_) - now_ms()));
    if (now_ms() < collect_at_ms_) return;
    open_.remove_if([this](Open& request) { return collect(request.stream, request.outcome); });
    collect_at_ms_ = now_ms() + kCollectionMs;
  }

  /// True once it has ended.
  bool collect(Stream& stream, LoadOutcome& outcome) {
    try {
      while (true) {
        if (!stream.wait_for(std::chrono::milliseconds(0))) return false;
        const std::optional<Token> token = stream.next();
        if (!token) break;
        outcome.token_ms.push_back(outcome.sent_ms + token->elapsed_ms);
      }
      const GenerateResult result = stream.result();
      outcome.ended_ms = outcome.sent_ms + result.timing.total_ms;
      outcome.usage = result.usage;
      outcome.handed_off = result.handed_off;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kInvalidRequest) throw;
      if (logged_.insert(error.code()).second) spdlog::warn("a request failed: {}", printable(error.what()));
      outcome.ended_ms = now_ms();
      outcome.error = error.code();
    }
    results_.add(outcome);
    return true;
  }

  const LoadPlan& plan_;
  Client& client_;
  const std::chrono::milliseconds timeout_;
  BenchPrompts prompts_;
  LoadResults results_;
  std::chrono::steady_clock::time_point start_;
  double collect_at_ms_ = 0;
  std::list<Open> open_;
  std::set<ErrorCode> logged_;
  bool cluster_lost_ = false;  // each further try could wait out a timeout
};

}  // namespace

LoadResults run_load(const LoadPlan& plan, Client& client, std::chrono::milliseconds timeout) {
  LoadResults results = LoadRun(plan, client, timeout).run();
  if (const Usage& usage = results.usage(); 10 * usage.cached_tokens > usage.prompt_tokens) {
    spdlog::warn("the prefix cache spared {} of {} prompt tokens; has this --seed run here before?",
                 usage.cached_tokens, usage.prompt_tokens);
  }
  return results;
}

}  // namespace replisome::cli
