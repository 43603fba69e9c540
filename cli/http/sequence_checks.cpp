#include "cli/http/sequence_checks.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/http/exchange.h"
#include "cli/io/text.h"

namespace replisome::cli::http {

void check_sequence(std::string_view field, std::string_view sequence, const Model& model) {
  if (sequence.empty()) reject(field, "is empty");
  if (!model.token_per_base) return;
  if (sequence.front() == '>') reject(field, "starts with a FASTA header; send the bases alone, on one line");
  const auto odd = std::find_if(sequence.begin(), sequence.end(), [](unsigned char c) { return c < ' ' || c > '~'; });
  if (odd == sequence.end()) return;
  const auto byte = static_cast<unsigned char>(*odd);
  reject(field, fmt::format("has {} at position {}, which the model would read as a token",
                            byte == '\n' || byte == '\r' ? "a line break" : fmt::format("the byte 0x{:02x}", byte),
                            odd - sequence.begin() + 1));
}

void check_fits(std::string_view field, std::string_view sequence, int64_t start, const ModelDescription& served) {
  if (const int64_t room = served.context - start; served.model.token_per_base && std::ssize(sequence) > room) {
    reject(field, fmt::format("has {} bases, and the model's context has room for {}", sequence.size(), room));
  }
}

void check_prompt(std::string_view field, std::string_view prompt, std::string_view tokens_field, int64_t new_tokens,
                  const ModelDescription& served) {
  if (!prompt.empty() || served.prompt_start == 0) check_sequence(field, prompt, served.model);  // a BOS is enough
  check_fits(field, prompt, served.prompt_start, served);
  const int64_t tokens = served.prompt_start + std::ssize(prompt);
  // The last token is never read, so it needs no room.
  if (const int64_t room = served.context - tokens + 1; served.model.token_per_base && new_tokens > room) {
    reject(tokens_field,
           fmt::format("is {}, but after a prompt of {} tokens the model's context of {} leaves room for {}",
                       new_tokens, tokens, served.context, room));
  }
}

void require_token_per_base(std::string_view field, const Model& model) {
  if (model.token_per_base) return;
  reject(field,
         fmt::format("needs one token for each base, and {} joins bases into longer tokens", excerpt(model.name)));
}

}  // namespace replisome::cli::http
