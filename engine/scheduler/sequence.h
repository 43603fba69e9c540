#pragma once

#include <memory>
#include <vector>

#include "engine/events.h"
#include "engine/state/incoming_state.h"
#include "engine/text/stop_filter.h"
#include "kernels/batch.h"

namespace replisome::engine {

enum class Task {
  kGenerate,
  kPrefill,  // for another worker
  kReserve,  // becomes kGenerate when its state has come
};

/// A job on its way through the scheduler.
struct Sequence {
  Sequence(JobId id, Task task, Job job, OnEvent on_event);

  int length() const { return static_cast<int>(tokens.size()); }
  /// How to draw the token after the last.
  kernels::Sampling next_sampling() const;
  /// Appends a sampled token, and says what it releases and whether it is the last.
  TokenEvent append(SampledToken token);

  JobId id;
  Task task;
  GenerateRequest request;
  std::vector<Token> tokens;  // the prompt, then those sampled
  int prompt_length;
  OnEvent on_event;
  StopFilter stop_filter;

  SequenceState state;
  int consumed = 0;  // tokens that the state has taken in
  int pages_sent = 0;
  std::shared_ptr<IncomingState> incoming;
};

}  // namespace replisome::engine
