#include "cli/prompts/jsonl_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

namespace replisome::cli {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;

constexpr auto kPromptFields = std::to_array<std::string_view>(
    {"prompt", "id", "max_new_tokens", "temperature", "top_k", "top_p", "min_p", "seed"});

// Other tools' names for our fields.
constexpr auto kSynonyms = std::to_array<Renaming>({{"max_tokens", "max_new_tokens"},
                                                    {"max_length", "max_new_tokens"},
                                                    {"num_tokens", "max_new_tokens"},
                                                    {"n_tokens", "max_new_tokens"},
                                                    {"num_tokens_to_generate", "max_new_tokens"},
                                                    {"temp", "temperature"},
                                                    {"random_seed", "seed"}});

constexpr auto kWholeRunOptions = std::to_array<Renaming>({{"n", "--n"},
                                                           {"num_return_sequences", "--n"},
                                                           {"stop", "--stop"},
                                                           {"stop_strings", "--stop"},
                                                           {"ignore_eos", "--ignore-eos"},
                                                           {"dna_only", "--dna-only"},
                                                           {"keep_case", "--keep-case"},
                                                           {"return_log_probs", "--return-log-probs"}});

constexpr auto kUnsupportedFields = std::to_array<std::string_view>(
    {"repetition_penalty", "presence_penalty", "frequency_penalty", "length_penalty", "logit_bias", "typical_p",
     "do_sample", "num_beams", "best_of", "min_tokens", "min_new_tokens", "stop_token_ids", "sampling_params"});

/// Makes topK, top-k and "Top K" alike.
std::string folded(std::string_view key) {
  std::string result;
  for (const unsigned char c : key) {
    if (std::isalnum(c)) result += static_cast<char>(std::tolower(c));
  }
  return result;
}

/// One letter was added, dropped or changed, or two neighbours were swapped.
bool one_slip_apart(std::string_view a, std::string_view b) {
  while (!a.empty() && !b.empty() && a.front() == b.front()) a.remove_prefix(1), b.remove_prefix(1);
  while (!a.empty() && !b.empty() && a.back() == b.back()) a.remove_suffix(1), b.remove_suffix(1);
  if (a.size() == 2 && b.size() == 2) return a[0] == b[1] && a[1] == b[0];
  return a.size() <= 1 && b.size() <= 1;
}

}  // namespace

bool is_prompt_field(std::string_view key) {
  return std::find(kPromptFields.begin(), kPromptFields.end(), key) != kPromptFields.end();
}

std::optional<std::string> advice_for_unknown_field(std::string_view key, const std::vector<std::string>& keys) {
  const std::string name = folded(key);
  const auto suggest = [](std::string_view field) { return fmt::format("did you mean '{}'?", field); };
  for (const std::string_view field : kPromptFields) {
    if (name == folded(field)) return suggest(field);
  }
  for (const Renaming& synonym : kSynonyms) {
    if (name == folded(synonym.first)) return suggest(synonym.second);
  }
  for (const Renaming& option : kWholeRunOptions) {
    if (name == folded(option.first)) return fmt::format("a line cannot set it; use the option {}", option.second);
  }
  for (const std::string_view field : kUnsupportedFields) {
    if (name == folded(field)) return "this sampling setting is not supported";
  }
  for (const std::string_view field : kPromptFields) {
    const bool present = std::find(keys.begin(), keys.end(), field) != keys.end();
    // Too many real names are one letter from "id".
    if (field != "id" && !present && one_slip_apart(name, folded(field))) return suggest(field);
  }
  return std::nullopt;
}

}  // namespace replisome::cli
