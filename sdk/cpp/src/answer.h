#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "sdk/cpp/src/pending.h"

namespace replisome::sdk {

/// What has come back for one generation: the connection's thread fills it, and a Stream reads it.
class Answer final : public Pending {
 public:
  Answer(const GenerateRequest& request, uint64_t seed);

  void admit(const wire::Admitted& admitted) override;
  /// Drops a repeat.
  void add(const wire::Token& token) override;
  void finish(const wire::Finished& finished) override;
  void fail(const Error& error) override;
  bool begun() const override;
  bool finish_alone(const wire::Model& model) override;
  wire::Delivered begin_attempt() override;
  std::optional<uint64_t> newly_taken() override;

  std::optional<Token> next();
  bool wait_for(std::chrono::milliseconds timeout);
  /// From now on a token counts as taken when it arrives.
  void take_all();
  GenerateResult result();

 private:
  struct Arrival {
    size_t text_end = 0;  // in the completion
    double elapsed_ms = 0;
    std::vector<Candidate> candidates;  // until it is read
    std::optional<Speculation> speculation;
  };

  bool readable() const { return ended_ || read_ < arrivals_.size(); }
  int64_t count() const { return static_cast<int64_t>(arrivals_.size()); }
  double elapsed_ms() const;
  void conclude(const wire::Finished& finished);
  void end(std::optional<Error> error);

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const bool wants_logits_;
  const uint32_t window_;
  mutable std::mutex mutex_;
  std::condition_variable grown_;
  std::condition_variable done_;  // apart, so that result() is not woken for every token
  GenerateResult result_;
  std::vector<Arrival> arrivals_;  // of each token
  int64_t first_position_ = 0;     // 0 until it is known
  wire::Finish last_finish_ = wire::Finish::kNone;
  int64_t logits_per_token_ = 0;
  size_t read_ = 0;
  size_t acknowledged_ = 0;  // in this attempt
  bool takes_all_ = false;
  bool ended_ = false;
  std::optional<Error> error_;
};

}  // namespace replisome::sdk
