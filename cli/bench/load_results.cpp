#include "cli/bench/load_results.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/io/json_line.h"
#include "cli/io/text.h"

namespace replisome::cli {
namespace {

constexpr std::array<std::pair<const char*, size_t>, 4> kPercentiles = {
    {{"p50", 50}, {"p90", 90}, {"p99", 99}, {"max", 100}}};

/// By nearest rank, to a microsecond. Empty if there are no times.
std::vector<double> percentiles_of(std::vector<float> times) {
  if (times.empty()) return {};
  std::sort(times.begin(), times.end());
  std::vector<double> values;
  for (const auto& [name, percent] : kPercentiles) {
    values.push_back(std::round(1000.0 * times[(times.size() * percent + 99) / 100 - 1]) / 1000);
  }
  return values;
}

int most_open(std::vector<std::pair<double, int>> changes) {
  std::sort(changes.begin(), changes.end());
  int open = 0;
  int most = 0;
  for (const auto& [time, change] : changes) {
    open += change;
    most = std::max(most, open);
  }
  return most;
}

const char* failure_name(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidRequest:
      return "invalid_request";
    case ErrorCode::kUnavailable:
      return "unavailable";
    case ErrorCode::kOverloaded:
      return "overloaded";
    case ErrorCode::kCancelled:
      return "cancelled";
    case ErrorCode::kDeadlineExceeded:
      return "deadline_exceeded";
    case ErrorCode::kWorkerFailure:
      break;
  }
  return "worker_failure";
}

}  // namespace

void LoadResults::add(const LoadOutcome& outcome) {
  const std::vector<double>& tokens = outcome.token_ms;
  duration_ms_ = std::max(duration_ms_, outcome.ended_ms);
  send_lag_ms_ = std::max(send_lag_ms_, outcome.sent_ms - outcome.due_ms);
  changes_.emplace_back(outcome.sent_ms, 1);
  changes_.emplace_back(outcome.ended_ms, -1);
  std::vector<float>& of_its_length = first_token_ms_by_prompt_[outcome.prompt_tokens];
  if (!tokens.empty()) {
    // From when it was due, so that a sender which falls behind hides no waiting.
    first_token_ms_.push_back(static_cast<float>(tokens.front() - outcome.due_ms));
    of_its_length.push_back(first_token_ms_.back());
  }
  double longest = 0;
  for (size_t i = 1; i < tokens.size(); ++i) {
    inter_token_ms_.push_back(static_cast<float>(tokens[i] - tokens[i - 1]));
    longest = std::max(longest, tokens[i] - tokens[i - 1]);
  }
  if (outcome.error) {
    ++failures_[failure_name(*outcome.error)];
    return;
  }
  ++completed_;
  handed_off_ += outcome.handed_off ? 1 : 0;
  usage_.prompt_tokens += outcome.usage.prompt_tokens;
  usage_.completion_tokens += outcome.usage.completion_tokens;
  usage_.cached_tokens += outcome.usage.cached_tokens;

  using Time = std::chrono::duration<double, std::milli>;
  const LoadLimits& limits = plan_.limits;
  const bool is_good = !tokens.empty() && Time(tokens.front() - outcome.due_ms) <= limits.first_token &&
                       Time(tokens.back() - tokens.front()) <= limits.inter_token * (std::ssize(tokens) - 1) &&
                       (limits.stall.count() == 0 || Time(longest) <= limits.stall);
  good_ += is_good ? 1 : 0;
}

double LoadResults::per_second(int64_t count) const {
  return duration_ms_ > 0 ? 1000 * static_cast<double>(count) / duration_ms_ : 0;
}

std::string LoadResults::table() const {
  std::vector<std::vector<std::string>> rows = {{"MILLISECONDS", "P50", "P90", "P99", "MAX"}};
  const auto add_row = [&](const std::string& name, const std::vector<float>& times) {
    std::vector<std::string>& row = rows.emplace_back(1, name);
    for (const double value : percentiles_of(times)) row.push_back(fmt::format("{:.1f}", value));
    row.resize(1 + kPercentiles.size(), "-");
  };
  add_row("first token", first_token_ms_);
  for (const auto& [length, times] : first_token_ms_by_prompt_) {
    if (first_token_ms_by_prompt_.size() > 1) add_row(fmt::format("  prompts of {}", length), times);
  }
  add_row("between tokens", inter_token_ms_);

  std::string causes;
  for (const auto& [name, count] : failures_) causes += fmt::format(", {} {}", count, name);
  const LoadLimits& limits = plan_.limits;
  const std::string stall = limits.stall.count() > 0 ? fmt::format(", none over {} ms", limits.stall.count()) : "";
  return fmt::format("{} ({}): {} requests at {} a second, seed {}\n", printable(model_.name),
                     printable(model_.arithmetic), plan_.requests, plan_.rate, plan_.seed) +
         aligned(rows) +
         fmt::format("{} completed in {:.2f} s, at most {} at once; {} failed{}\n", completed_, duration_ms_ / 1000,
                     most_open(changes_), plan_.requests - completed_, causes) +
         fmt::format("throughput {:.2f} requests/s, {:.1f} prompt tokens/s, {:.1f} new tokens/s\n",
                     per_second(completed_), per_second(usage_.prompt_tokens), per_second(usage_.completion_tokens)) +
         fmt::format("goodput {:.2f} requests/s: {} had a first token within {} ms and a mean gap within {} ms{}\n",
                     per_second(good_), good_, limits.first_token.count(), limits.inter_token.count(), stall);
}

std::string LoadResults::json() const {
  using Json = nlohmann::ordered_json;
  const auto spread = [](const std::vector<float>& times) {
    Json values;  // null without times
    size_t i = 0;
    for (const double value : percentiles_of(times)) values[kPercentiles.at(i++).first] = value;
    return values;
  };
  Json by_prompt = Json::object();
  for (const auto& [length, times] : first_token_ms_by_prompt_) by_prompt[std::to_string(length)] = spread(times);
  const LoadLimits& limits = plan_.limits;
  const Json json = {{"model", model_.name},
                     {"arithmetic", model_.arithmetic},
                     {"load",
                      {{"rate", plan_.rate},
                       {"requests", plan_.requests},
                       {"prompt_tokens", plan_.prompt_tokens},
                       {"new_tokens", plan_.new_tokens},
                       {"seed", plan_.seed}}},
                     {"seconds", duration_ms_ / 1000},
                     {"completed", completed_},
                     {"failed", plan_.requests - completed_},
                     {"failures", failures_},
                     {"most_at_once", most_open(changes_)},
                     {"handed_off", handed_off_},
                     {"cached_tokens", usage_.cached_tokens},
                     {"max_send_lag_ms", send_lag_ms_},
                     {"first_token_ms", spread(first_token_ms_)},
                     {"first_token_ms_by_prompt_tokens", by_prompt},
                     {"inter_token_ms", spread(inter_token_ms_)},
                     {"throughput",
                      {{"requests_per_s", per_second(completed_)},
                       {"prompt_tokens_per_s", per_second(usage_.prompt_tokens)},
                       {"new_tokens_per_s", per_second(usage_.completion_tokens)}}},
                     {"goodput",
                      {{"requests", good_},
                       {"requests_per_s", per_second(good_)},
                       {"first_token_limit_ms", limits.first_token.count()},
                       {"inter_token_limit_ms", limits.inter_token.count()},
                       {"stall_limit_ms", limits.stall.count() > 0 ? Json(limits.stall.count()) : Json()}}}};
  return json_line(json);
}

}  // namespace replisome::cli
