#pragma once

#include <cstdint>
#include <functional>

#include "replisome/client.h"

namespace replisome::cli {

/// Makes requests with given numbers of tokens, without the model's tokenizer.
struct BenchPrompts {
  /// Of one letter, with which no other prompt begins.
  static GenerateRequest probe(const Terms& terms) { return {.prompt = "N", .max_new_tokens = 2, .terms = terms}; }
  static BenchPrompts after(const GenerateResult& probed) {
    return {probed.model.token_per_base, probed.usage.prompt_tokens - 1};
  }

  bool token_per_base = true;
  int64_t start_tokens = 0;  // that the model puts before a prompt's text

  /// No end token cuts it short. `draw(i)` chooses the prompt's letter i, of four.
  GenerateRequest request(int prompt_tokens, int64_t new_tokens, const std::function<uint64_t(int)>& draw) const {
    GenerateRequest made{.max_new_tokens = new_tokens, .ignore_eos = !token_per_base, .dna_only = token_per_base};
    for (int i = 0; i == 0 || i < prompt_tokens - start_tokens; ++i) {
      // A byte-level BPE merges no letter with a digit.
      made.prompt += (token_per_base || i % 2 == 0 ? "ACGT" : "0123")[draw(i) % 4];
    }
    return made;
  }
};

}  // namespace replisome::cli
