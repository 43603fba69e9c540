#include "cli/prompts/completion_format.h"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/io/json_line.h"
#include "cli/io/text.h"
#include "engine/text/utf8.h"

namespace replisome::cli {
namespace {

constexpr size_t kFastaWidth = 60;

const char* name_of(FinishReason reason) { return reason == FinishReason::kStop ? "stop" : "length"; }

double to_microsecond(double milliseconds) { return std::round(milliseconds * 1000) / 1000; }

}  // namespace

std::string speculation_json(const Speculation& speculation) {
  return fmt::format(R"({{"drafted":{},"accepted":{}{}}})", speculation.drafted, speculation.accepted,
                     speculation.relaxed ? R"(,"relaxed":true)" : "");
}

std::string jsonl_record(const std::string& id, const std::string& prompt, const GenerateResult& result,
                         bool with_logprobs) {
  nlohmann::ordered_json line = {{"id", id},
                                 {"prompt", prompt},
                                 {"completion", result.completion},
                                 {"token_ids", result.token_ids},
                                 {"finish_reason", name_of(result.finish_reason)},
                                 {"seed", result.seed},
                                 {"usage",
                                  {{"prompt_tokens", result.usage.prompt_tokens},
                                   {"completion_tokens", result.usage.completion_tokens},
                                   {"total_tokens", result.usage.prompt_tokens + result.usage.completion_tokens},
                                   {"cached_tokens", result.usage.cached_tokens}}},
                                 {"timing",
                                  {{"first_token_ms", to_microsecond(result.timing.first_token_ms)},
                                   {"total_ms", to_microsecond(result.timing.total_ms)}}}};
  if (with_logprobs) line["logprobs"]["completion_logprobs"] = result.logprobs;
  if (result.speculation) line["speculation"] = nlohmann::ordered_json::parse(speculation_json(*result.speculation));
  return json_line(line);
}

std::string fasta_record(const std::string& id, const GenerateResult& result) {
  if (!result.model.token_per_base &&
      result.completion.find_first_not_of("ACGTURYSWKMBDHVNacgturyswkmbdhvn") != std::string::npos) {
    throw Error(ErrorCode::kInvalidRequest,
                fmt::format("FASTA holds only bases, and the model wrote the text {}; use --format jsonl or text",
                            excerpt(result.completion)));
  }
  std::string bases;
  size_t replaced = 0;
  for (const char c : result.completion) {
    if (engine::is_continuation(c)) continue;
    bases += is_letter(c) ? c : 'N';
    replaced += is_letter(c) ? 0 : 1;
  }

  // Readers end a name at its first blank.
  std::string name = id;
  std::replace_if(
      name.begin(), name.end(), [](char c) { return c == ' ' || is_control(c); }, '_');
  std::string record = fmt::format(">{} seed={} finish_reason={}", name, result.seed, name_of(result.finish_reason));
  if (replaced > 0) {
    record += fmt::format(" replaced_by_n={}", replaced);
    spdlog::warn(
        "{}: N stands for {} characters that are no letters; --dna-only avoids them, --format jsonl keeps them",
        excerpt(id), replaced);
  }
  record += '\n';
  for (size_t start = 0; start < bases.size(); start += kFastaWidth) record += bases.substr(start, kFastaWidth) + '\n';
  return record;
}

}  // namespace replisome::cli
