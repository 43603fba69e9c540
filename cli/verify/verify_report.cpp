#include "cli/verify/verify_report.h"

#include <fmt/core.h>

#include <stdexcept>

#include "cli/io/text.h"

namespace replisome::cli {

std::string outcomes_table(std::span<const kernels::check::Outcome> outcomes) {
  std::vector<std::vector<std::string>> rows = {{"KERNEL", "ERROR", "LIMIT", "RESULT"}};
  for (const kernels::check::Outcome& outcome : outcomes) {
    rows.push_back({outcome.name, outcome.fault.empty() ? fmt::format("{:.2g}", outcome.error) : "-",
                    fmt::format("{:.2g}", outcome.tolerance), outcome.passed() ? "ok" : "FAILED"});
  }
  return aligned(rows);
}

std::string predictions_table(std::span<const std::string> sequences, std::span<const engine::Prediction> predictions,
                              const engine::PublishedResult* published) {
  std::vector<std::vector<std::string>> rows = {{"SEQUENCE", "LENGTH", "LOSS", "ACCURACY"}};
  const auto add = [&](const std::string& label, const std::string& length, const engine::Prediction& figures) {
    rows.push_back(
        {label, length, fmt::format("{:.5f}", figures.loss), fmt::format("{:.3f}%", 100 * figures.accuracy)});
  };
  for (size_t i = 0; i < sequences.size(); ++i) {
    add(std::to_string(i + 1), std::to_string(sequences[i].size()), predictions[i]);
  }
  add("mean", "", engine::mean_of(predictions));
  if (published != nullptr) add("published", "", published->mean);
  return aligned(rows);
}

std::string require_agreement(const engine::Prediction& mean, const engine::PublishedResult& published) {
  const std::string figures =
      fmt::format("the published result of {}: the loss is off by {:+.5f}, and may be by {}", published.model,
                  mean.loss - published.mean.loss, engine::kPublishedTolerance);
  if (!engine::agrees(mean, published.mean)) throw std::runtime_error("the model misses " + figures);
  return fmt::format("The model agrees with {}.\n", figures);
}

}  // namespace replisome::cli
