#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/engine.h"

// An engine's jobs as a test follows them.
namespace replisome::engine {

class Inbox {
 public:
  OnEvent callback() const;
  /// Throws if nothing comes for a minute.
  Event next() const;
  bool empty() const;

 private:
  struct Queue {
    std::mutex mutex;
    std::condition_variable filled;
    std::deque<Event> events;
  };
  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
};

struct Answer {
  std::vector<Token> ids;
  std::vector<float> logprobs;
  std::vector<int64_t> positions;
  std::vector<float> logits;
  std::string text;
  std::optional<FinishReason> finish;
  std::string failure;
  bool operator==(const Answer&) const = default;
};

struct ReadAnswer {
  std::vector<float> logprobs;
  std::vector<float> base_probs;
  std::map<uint32_t, std::vector<float>> layers;
  std::string failure;
  bool operator==(const ReadAnswer&) const = default;
};

/// Everything that a prefill sends, copied out of its cache.
struct Shipment {
  StateManifest manifest;
  std::vector<std::pair<PieceHeader, std::vector<std::byte>>> pieces;
  SampledToken first;
  int64_t cached_tokens = 0;

  void unload(Reservation& room) const;
};

/// A fixture's model, with freed state poisoned, and no prefix cache to stand in for what a test means to run.
EngineOptions options_for(const std::string& fixture);
/// The same as the references ran it, with a long prompt in several chunks.
EngineOptions in_fp32(const std::string& fixture);
/// The start of real DNA, at most 9,001 bases.
std::string dna(size_t length, size_t offset = 0);

/// Where a call takes `cached`, it appends the cached tokens of each job.
using Cached = std::vector<int64_t>;

Answer read_answer(const Inbox& inbox, Cached* cached = nullptr);
Answer generate(Engine& engine, const GenerateRequest& request);
/// All are submitted before any is read.
std::vector<Answer> generate_together(Engine& engine, const std::vector<GenerateRequest>& requests,
                                      Cached* cached = nullptr);
/// Throws if a chunk is out of order or too large.
ReadAnswer read_reading(const Inbox& inbox, Cached* cached = nullptr);
ReadAnswer read(Engine& engine, const ReadRequest& request, Cached* cached = nullptr);
std::vector<ReadAnswer> read_together(Engine& engine, const std::vector<ReadRequest>& requests,
                                      Cached* cached = nullptr);
Shipment prefill(Engine& engine, const GenerateRequest& request);
Answer continue_from(Engine& engine, const GenerateRequest& request, const Shipment& shipment);

/// Whether, within a minute, the engine has no job and no room in use.
bool becomes_idle(const Engine& engine);

}  // namespace replisome::engine
