#include "cli/analysis/analysis.h"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <deque>
#include <optional>
#include <utility>

#include "cli/analysis/progress.h"
#include "cli/io/text.h"
#include "engine/model/layer_formats.h"

namespace replisome::cli::analysis {
namespace {

/// Enough to fill the steps of dozens of GPUs, with short records or with whole contexts.
constexpr Load kMostInFlight = {.requests = 1024, .tokens = 32 << 20, .bytes = 256 << 20};
constexpr size_t kMostTasksInFlight = 1024;
constexpr std::chrono::milliseconds kTick(100);

class AnalysisRun {
 public:
  AnalysisRun(Analysis& analysis, Client& client, const Terms& terms, ResultFile& output)
      : analysis_(analysis), client_(client), output_(output), model_(client.describe({}, terms)), terms_(terms) {
    terms_.model = model_.model;
  }

  ExitStatus run(RunRecord record) {
    record.model = model_.model;
    if (record.model.precision.starts_with("mixed")) record.layers = engine::summarize_layers(model_.layer_formats);
    const int64_t tokens = survey(record);
    if (keeps_case(model_)) spdlog::info("a Llama reads sequences in the case that they have, so soft-masking counts");
    const RunRecord& described = output_.describe(std::move(record));
    const Layout layout = analysis_.layout(provenance(described));
    const Mark start = output_.begin(layout);
    refused_ = start.refused;
    has_results_ = start.records > 0 || output_.is_stream();

    analysis_.rewind(model_);
    progress_.emplace(described.records, static_cast<double>(tokens - skip(start.records)));
    for (fill_window(); !window_.empty() && !stopped_; fill_window()) {
      finish(window_.front());
      window_.pop_front();
      if (Clock::now() - ticked_ > kTick) tick();
    }
    progress_.reset();
    if (!stopped_ && digest_.hex() != described.input_digest) {
      throw std::runtime_error("the input changed during the run, so its results cannot be trusted");
    }
    if (has_results_ || (refused_ == 0 && failed_ == 0)) output_.close();
    return verdict(described.records);
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct InFlight {
    std::unique_ptr<Task> task;
    std::optional<Error> error;

    bool is_running() const { return task->load.requests > 0 && !error; }
  };

  std::unique_ptr<Task> next_task() {
    std::unique_ptr<Task> task = analysis_.next();
    if (task) task->identify(digest_);
    return task;
  }

  /// Gives the tokens.
  int64_t survey(RunRecord& record) {
    int64_t tokens = 0;
    analysis_.rewind(model_);
    while (const std::unique_ptr<Task> task = next_task()) {
      record.records += task->records;
      tokens += task->load.tokens;
    }
    record.input_digest = std::exchange(digest_, {}).hex();
    return tokens;
  }

  /// Gives their tokens.
  int64_t skip(int64_t records) {
    int64_t tokens = 0;
    for (std::unique_ptr<Task> task; done_ < records && (task = next_task());) {
      done_ += task->records;
      tokens += task->load.tokens;
    }
    return tokens;
  }

  void count(const Load& load, int sign) {
    in_flight_.requests += sign * load.requests;
    in_flight_.tokens += sign * load.tokens;
    in_flight_.bytes += sign * load.bytes;
  }

  void fill_window() {
    while (may_start_ && window_.size() < kMostTasksInFlight && in_flight_.requests < kMostInFlight.requests &&
           in_flight_.tokens < kMostInFlight.tokens && in_flight_.bytes < kMostInFlight.bytes) {
      InFlight entry = {next_task()};
      if (!entry.task) return;
      try {
        if (entry.is_running()) entry.task->start(client_, terms_);
      } catch (const Error& error) {
        entry.error = error;
        may_start_ = !ends_the_run(error);  // each further try could wait out a timeout
      }
      count(entry.task->load, 1);
      window_.push_back(std::move(entry));
    }
  }

  static bool ends_the_run(const Error& error) { return error.code() == ErrorCode::kUnavailable; }

  void await(InFlight& entry) {
    try {
      while (!entry.task->wait_for(kTick, output_.sections())) tick();
      for (const Receipt& receipt : entry.task->collect()) {
        usage_.prompt_tokens += receipt.usage.prompt_tokens;
        usage_.cached_tokens += receipt.usage.cached_tokens;
        const Model& answering = receipt.model;
        const Model& expected = model_.model;
        // A difference of two scores would take in the difference of two arithmetics.
        if (answering.fingerprint == expected.fingerprint && answering.precision == expected.precision &&
            answering.arithmetic == expected.arithmetic)
          continue;
        throw Error(ErrorCode::kUnavailable, fmt::format("the run began on {} ({}, {}), and a worker with {} ({}, {}) "
                                                         "answered; all prefill workers must be alike",
                                                         expected.name, expected.fingerprint, expected.arithmetic,
                                                         answering.name, answering.fingerprint, answering.arithmetic));
      }
    } catch (const Error& error) {
      entry.error = error;
    }
  }

  void finish(InFlight& entry) {
    Task& task = *entry.task;
    if (entry.is_running()) await(entry);
    if (entry.error || !task.problems.empty()) progress_->hide();
    for (const std::string& problem : task.problems) spdlog::error("{}", problem);
    if (!entry.error) {
      refused_ += std::ssize(task.problems);
      has_results_ = has_results_ || task.load.requests > 0;
    } else {
      spdlog::error("{}: {}", task.place, printable(entry.error->what()));
      (entry.error->code() == ErrorCode::kInvalidRequest ? refused_ : failed_) += task.records;
      stopped_ = ends_the_run(*entry.error);
      may_start_ = may_start_ && !stopped_;
      if (stopped_) return;
    }
    task.write(entry.is_running(), output_.sections());
    done_ += task.records;
    tokens_done_ += task.load.tokens;
    count(task.load, -1);
    // Another try might not fail, so a resumed run goes back to the first failure.
    if (failed_ == 0) output_.mark(done_, refused_);
  }

  void tick() {
    ticked_ = Clock::now();
    if (output_.is_stream()) progress_->hide();
    if (has_results_) output_.flush();
    auto tokens = static_cast<double>(tokens_done_);
    for (const InFlight& entry : window_) {
      if (entry.is_running()) tokens += entry.task->progress() * static_cast<double>(entry.task->load.tokens);
    }
    progress_->show(done_, tokens);
  }

  ExitStatus verdict(int64_t records) const {
    spdlog::info("read {} tokens, {} of them from the prefix cache", usage_.prompt_tokens, usage_.cached_tokens);
    if (refused_ > 0) spdlog::error("{} of {} records could not be used", refused_, records);
    if (failed_ == 0) return refused_ > 0 ? ExitStatus::kBadInput : ExitStatus::kSuccess;
    spdlog::error("{} of {} records are missing because the cluster failed{}", stopped_ ? records - done_ : failed_,
                  records, output_.is_stream() || !has_results_ ? "" : "; --resume tries them again");
    return ExitStatus::kFailure;
  }

  Analysis& analysis_;
  Client& client_;
  ResultFile& output_;
  const ModelDescription model_;
  Terms terms_;
  Digest digest_;

  std::deque<InFlight> window_;
  Load in_flight_;
  bool may_start_ = true;
  bool stopped_ = false;
  bool has_results_ = false;  // until then, an earlier run's file is left alone

  int64_t done_ = 0;
  int64_t refused_ = 0;
  int64_t failed_ = 0;
  int64_t tokens_done_ = 0;
  Usage usage_;
  std::optional<Progress> progress_;
  Clock::time_point ticked_;
};

}  // namespace

ExitStatus run_analysis(Analysis& analysis, RunRecord record, Client& client, const Terms& terms, ResultFile& output) {
  return AnalysisRun(analysis, client, terms, output).run(std::move(record));
}

}  // namespace replisome::cli::analysis
