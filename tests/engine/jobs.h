#pragma once

#include <condition_variable>
#include <deque>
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
  std::string text;
  std::optional<FinishReason> finish;
  std::string failure;
  bool operator==(const Answer&) const = default;
};

/// Everything that a prefill sends, copied out of its cache.
struct Shipment {
  StateManifest manifest;
  std::vector<std::pair<PieceHeader, std::vector<std::byte>>> pieces;
  SampledToken first;

  void unload(Reservation& room) const;
};

/// A fixture's model, with freed state poisoned.
EngineOptions options_for(const std::string& fixture);
/// The start of real DNA, at most 9,001 bases.
std::string dna(size_t length, size_t offset = 0);

Answer read_answer(const Inbox& inbox);
Answer generate(Engine& engine, const GenerateRequest& request);
/// All are submitted before any is read.
std::vector<Answer> generate_together(Engine& engine, const std::vector<GenerateRequest>& requests);
Shipment prefill(Engine& engine, const GenerateRequest& request);
Answer continue_from(Engine& engine, const GenerateRequest& request, const Shipment& shipment);

/// Whether, within a minute, the engine has no job and no room in use.
bool becomes_idle(const Engine& engine);

}  // namespace replisome::engine
