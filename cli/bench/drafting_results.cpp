#include "cli/bench/drafting_results.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "cli/bench/comparison.h"
#include "cli/io/json_line.h"
#include "cli/io/text.h"

namespace replisome::cli {
namespace {

double ratio_of(int64_t count, int64_t whole) { return static_cast<double>(count) / static_cast<double>(whole); }
double token_rate(const DecodeTally& tally) { return static_cast<double>(tally.tokens) / tally.batch_seconds; }
double step_seconds(const DecodeTally& tally) { return tally.seconds / static_cast<double>(tally.steps); }

/// By its speed-up, or else by its rate.
DraftingRound median_round(const std::vector<DraftingRound>& rounds) {
  return median_by(rounds, [](const DraftingRound& round) {
    return token_rate(round.drafting) / (round.plain ? token_rate(*round.plain) : 1);
  });
}

bool acceptance_has_meaning(const DraftingResults& results) {
  return results.real_prompts && !results.model.name.starts_with("random:") &&
         !results.drafter.starts_with("model random:");
}

nlohmann::ordered_json figures_of(const DraftingResults& results, const DraftingCase& run) {
  DecodeTally all;
  for (const DraftingRound& round : run.rounds) all += round.drafting;
  const DraftingRound median = median_round(run.rounds);

  nlohmann::ordered_json figures{{"sequences", run.sequences}, {"drafted_per_step", ratio_of(all.drafted, all.steps)}};
  if (acceptance_has_meaning(results)) {
    figures.update(
        {{"drafted", all.drafted}, {"accepted", all.accepted}, {"tokens_per_step", ratio_of(all.tokens, all.steps)}});
  }
  figures["tokens_per_s"] = token_rate(median.drafting);
  if (median.plain) {
    figures["plain_tokens_per_s"] = token_rate(*median.plain);
    // Luck with random weights or prompts is no gain.
    if (acceptance_has_meaning(results) || all.accepted == 0)
      figures["speedup"] = token_rate(median.drafting) / token_rate(*median.plain);
    if (results.fixed_draft) figures["check"] = step_seconds(median.drafting) / step_seconds(*median.plain);
    figures["same_tokens"] = run.same_tokens;
  }
  if (all.relaxed) figures["relaxed"] = true;
  return figures;
}

/// Such as TOKENS/S for tokens_per_s.
std::string column_title(std::string key) {
  if (const size_t per = key.find("_per_"); per != std::string::npos) key.replace(per, 5, "/");
  for (char& c : key) c = static_cast<char>(std::toupper(c));
  return key;
}

DecodeTally tally_of(const std::vector<Token>& sequence) {
  const auto share_of = [](const Token& token) { return token.speculation.value_or(Speculation{}); };
  const auto ends_step = [&](const Token& token) {
    return share_of(token).accepted == 0 || &token == &sequence.back();
  };
  const auto start = std::find_if(sequence.begin(), sequence.end(), ends_step);
  DecodeTally tally{.seconds = (sequence.back().elapsed_ms - start->elapsed_ms) / 1000};
  for (auto token = start + 1; token != sequence.end(); ++token) {
    ++tally.tokens;
    tally.relaxed = tally.relaxed || share_of(*token).relaxed;
    tally.steps += ends_step(*token) ? 1 : 0;
    tally.drafted += share_of(*token).drafted;
    tally.accepted += share_of(*token).accepted;
  }
  return tally;
}

}  // namespace

DecodeTally DecodeTally::of(const std::vector<std::vector<Token>>& batch) {
  DecodeTally all;
  for (const std::vector<Token>& sequence : batch) {
    const DecodeTally own = tally_of(sequence);
    all += own;
    all.batch_seconds = std::max(all.batch_seconds, own.seconds);
  }
  return all;
}

DecodeTally& DecodeTally::operator+=(const DecodeTally& other) {
  tokens += other.tokens;
  steps += other.steps;
  drafted += other.drafted;
  accepted += other.accepted;
  seconds += other.seconds;
  batch_seconds += other.batch_seconds;
  relaxed = relaxed || other.relaxed;
  return *this;
}

std::string DraftingResults::table() const {
  std::vector<std::vector<std::string>> rows(1);
  for (const DraftingCase& run : cases) {
    const nlohmann::ordered_json figures = figures_of(*this, run);
    rows.emplace_back();
    for (const auto& [key, value] : figures.items()) {
      if (rows.size() == 2) rows.front().push_back(column_title(key));
      rows.back().push_back(value.is_number_float() ? fmt::format("{:.2f}", value.get<double>()) : value.dump());
    }
  }
  return fmt::format("{} ({}), drafter {}, --seed {}\n{}{}", printable(model.name), printable(model.arithmetic),
                     drafter.empty() ? "none" : printable(drafter), seed, aligned(rows),
                     acceptance_has_meaning(*this) ? "" : "acceptance needs trained weights and a --prompt-file\n");
}

std::string DraftingResults::json() const {
  nlohmann::ordered_json json{
      {"model", model.name}, {"arithmetic", model.arithmetic}, {"drafter", drafter}, {"seed", seed}};
  for (const DraftingCase& run : cases) json["decode"].push_back(figures_of(*this, run));
  return json_line(json);
}

}  // namespace replisome::cli
