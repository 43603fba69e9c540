#include "cli/generate/generate_run.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <utility>

#include "cli/io/text.h"
#include "cli/prompts/completion_format.h"

namespace replisome::cli {
namespace {

// Enough to fill the batches of many workers, and far below what a coordinator holds.
constexpr size_t kMaxRequestsInFlight = 1024;
constexpr size_t kMaxPromptBytesInFlight = size_t{64} << 20;

/// The model that most decode workers have, if any takes work.
std::optional<Model> commonest_model(const ClusterStatus& status) {
  std::vector<Model> models;
  for (const WorkerStatus& worker : status.workers) {
    if (worker.role == WorkerRole::kDecode && worker.healthy && !worker.draining) models.push_back(worker.model);
  }
  if (models.empty()) return std::nullopt;
  const auto workers_with = [&](const Model& model) {
    return std::count_if(models.begin(), models.end(), [&](const Model& other) {
      return other.fingerprint == model.fingerprint && other.precision == model.precision;
    });
  };
  const Model& most = *std::max_element(
      models.begin(), models.end(), [&](const Model& a, const Model& b) { return workers_with(a) < workers_with(b); });
  if (workers_with(most) < std::ssize(models)) {
    spdlog::info("the cluster has several models; every output will be of {} ({}, {})", printable(most.name),
                 printable(most.fingerprint), printable(most.precision));
  }
  return most;
}

class PlanRun {
 public:
  PlanRun(const GeneratePlan& plan, Client& client, CompletionStyle style, OutputFile& output)
      : plan_(plan), client_(client), style_(style), output_(output) {}

  ExitStatus run() {
    if (plan_.size() > 1) model_ = commonest_model(client_.status());
    for (fill_window(); !window_.empty(); fill_window()) {
      InFlight& oldest = window_.front();
      try {
        write(oldest);
        ++written_;
        note_result(oldest.stream.result());
      } catch (const Error& error) {
        note_failure(oldest.planned, error);
      }
      prompt_bytes_ -= oldest.planned.request.prompt.size();
      window_.pop_front();
    }
    if (written_ < plan_.size() && plan_.size() > 1) {
      spdlog::error("{} of {} outputs are missing", plan_.size() - written_, plan_.size());
    }
    return status_;
  }

 private:
  struct InFlight {
    PlannedOutput planned;
    Stream stream;
  };

  void fill_window() {
    // Until the model is known, requests go one at a time.
    while (!cluster_lost_ && started_ < plan_.size() && window_.size() < (model_ ? kMaxRequestsInFlight : 1) &&
           prompt_bytes_ < kMaxPromptBytesInFlight) {
      PlannedOutput planned = plan_.at(started_++);
      planned.request.terms.model = model_;
      try {
        Stream stream = client_.stream(planned.request);
        prompt_bytes_ += planned.request.prompt.size();
        window_.push_back({std::move(planned), std::move(stream)});
      } catch (const Error& error) {
        note_failure(planned, error);
      }
    }
  }

  void write(InFlight& request) {
    const PlannedOutput& planned = request.planned;
    switch (style_.format) {
      case CompletionFormat::kText:
        return stream_text(request.stream);
      case CompletionFormat::kJsonl:
        return output_.write(
            jsonl_record(planned.id, planned.request.prompt, request.stream.result(), style_.with_logprobs));
      case CompletionFormat::kFasta:
        return output_.write(fasta_record(planned.id, request.stream.result()));
    }
  }

  void stream_text(Stream& stream) {
    std::string arrived;
    bool line_begun = false;
    try {
      while (const std::optional<Token> token = stream.next()) {
        line_begun = true;
        arrived += token->text;
        if (!stream.wait_for(std::chrono::milliseconds(0))) output_.write(std::exchange(arrived, {}));
      }
    } catch (const Error&) {
      if (line_begun) output_.write(arrived + '\n');
      throw;
    }
    output_.write(arrived + '\n');
  }

  void note_result(const GenerateResult& result) {
    if (!model_) model_ = result.model;
    if (result.speculation && result.speculation->relaxed && !std::exchange(told_relaxed_, true)) {
      spdlog::warn("drafts are accepted by a relaxed rule, so the output is not the model's own sample for its seed");
    }
  }

  void note_failure(const PlannedOutput& planned, const Error& error) {
    const bool unavailable = error.code() == ErrorCode::kUnavailable;
    if (unavailable && cluster_lost_) return;
    cluster_lost_ = cluster_lost_ || unavailable;
    spdlog::error("{} (id {}): {}", planned.place, excerpt(planned.id), printable(error.what()));
    if (error.code() != ErrorCode::kInvalidRequest) {
      status_ = ExitStatus::kFailure;
    } else if (status_ == ExitStatus::kSuccess) {
      status_ = ExitStatus::kBadInput;
    }
  }

  const GeneratePlan& plan_;
  Client& client_;
  CompletionStyle style_;
  OutputFile& output_;

  std::optional<Model> model_;  // of every output, even during an upgrade
  std::deque<InFlight> window_;
  size_t prompt_bytes_ = 0;
  uint64_t started_ = 0;
  uint64_t written_ = 0;
  bool told_relaxed_ = false;
  bool cluster_lost_ = false;  // nothing more is started, as each try could wait out a timeout
  ExitStatus status_ = ExitStatus::kSuccess;
};

}  // namespace

ExitStatus run_plan(const GeneratePlan& plan, Client& client, CompletionStyle style, OutputFile& output) {
  return PlanRun(plan, client, style, output).run();
}

}  // namespace replisome::cli
