#pragma once

#include <random>
#include <string>
#include <vector>

#include "tests/engine/speculation/adversary.h"
#include "tests/engine/stepped_engine.h"
#include "tests/support/fixtures.h"

namespace replisome::engine {

/// One for each way to sample. Their prompts end at and around a page's edge.
inline std::vector<GenerateRequest> mixed_requests(int64_t tokens) {
  std::vector<GenerateRequest> requests = {
      {.prompt = dna(1), .temperature = 1, .top_k = 4},
      {.prompt = dna(60, 100), .temperature = 0},
      {.prompt = dna(63, 200), .temperature = 1.4, .top_k = 0, .top_p = 0.8},
      {.prompt = dna(64, 300), .temperature = 0.7, .top_k = 0, .min_p = 0.4, .return_logits = true},
      {.prompt = dna(125, 400), .temperature = 2, .top_k = 3, .top_p = 0.9, .min_p = 0.1},
      {.prompt = dna(17, 600), .temperature = 1, .top_k = 0}};
  for (size_t i = 0; i < requests.size(); ++i) {
    requests[i].seed = 1000 + i;
    requests[i].max_new_tokens = tokens + static_cast<int64_t>(i);
    requests[i].ignore_eos = true;
  }
  return requests;
}

/// All are submitted before the first step.
inline std::vector<Answer> answers_of(SteppedEngine& engine, const std::vector<GenerateRequest>& requests) {
  std::vector<Watch> watches;
  for (const GenerateRequest& request : requests) watches.push_back(engine.generate(engine->prepare(request)));
  engine.settle();
  std::vector<Answer> answers;
  for (const Watch& watch : watches) answers.push_back(watch->answer);
  return answers;
}

inline std::vector<Answer> answers_of(const EngineOptions& options, const std::vector<GenerateRequest>& requests) {
  SteppedEngine engine(options);
  return answers_of(engine, requests);
}

/// `draft` is "ngram", or a fixture.
inline EngineOptions drafting(EngineOptions options, const std::string& draft, int tokens = 7) {
  options.draft = draft == "ngram" ? draft : testing::fixtures_folder() + "/" + draft;
  options.draft_tokens = tokens;
  options.fixed_draft = true;
  return options;
}

inline Adversary::Script at_random(int most) {
  return [most, random = std::mt19937(7)](int /*made*/) mutable {
    const int length = static_cast<int>(random() % (most + 1));
    const int right = static_cast<int>(random() % (length + 1));
    return Adversary::Move{right, length - right};
  };
}

}  // namespace replisome::engine
