#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/bench/load_plan.h"

namespace replisome::cli {

/// What became of one request. Times count from the first arrival.
struct LoadOutcome {
  int64_t prompt_tokens = 0;
  double due_ms = 0;
  double sent_ms = 0;
  double ended_ms = 0;
  std::vector<double> token_ms;
  Usage usage;
  bool handed_off = false;
  std::optional<ErrorCode> error;
};

/// The figures of a load.
class LoadResults {
 public:
  LoadResults(LoadPlan plan, Model model) : plan_(std::move(plan)), model_(std::move(model)) {}

  void add(const LoadOutcome& outcome);

  int64_t completed() const { return completed_; }
  const Usage& usage() const { return usage_; }
  std::string table() const;
  std::string json() const;

 private:
  double per_second(int64_t count) const;

  LoadPlan plan_;
  Model model_;
  int64_t completed_ = 0;
  int64_t good_ = 0;
  int64_t handed_off_ = 0;
  std::map<std::string, int64_t> failures_;
  Usage usage_;  // of the completed requests
  double duration_ms_ = 0;
  double send_lag_ms_ = 0;
  std::vector<float> first_token_ms_;
  std::map<int64_t, std::vector<float>> first_token_ms_by_prompt_;
  std::vector<float> inter_token_ms_;
  std::vector<std::pair<double, int>> changes_;  // a time, and +1 or -1 open requests
};

}  // namespace replisome::cli
