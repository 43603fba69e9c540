#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace replisome::cli {

/// A prompt, and the parameters that it sets for itself.
struct Prompt {
  std::string id;
  std::string text;
  std::string place;  // for messages: where the user wrote it
  std::optional<int64_t> max_new_tokens;
  std::optional<double> temperature;
  std::optional<int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<uint64_t> seed;
};

/// Reads JSONL or FASTA, told apart by content; "-" is standard input. A prompt without an id gets its index.
/// Throws InputError, which names the line.
std::vector<Prompt> read_prompt_file(const std::string& path);

}  // namespace replisome::cli
