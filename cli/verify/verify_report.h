#pragma once

#include <span>
#include <string>

#include "engine/verification.h"
#include "kernels/check/start_up.h"

namespace replisome::cli {

/// A line for each check, with its error and its limit.
std::string outcomes_table(std::span<const kernels::check::Outcome> outcomes);

/// A line for each sequence, for their mean, and for the published mean unless that is null.
std::string predictions_table(std::span<const std::string> sequences, std::span<const engine::Prediction> predictions,
                              const engine::PublishedResult* published);

/// The line that says that they agree. Throws if they do not.
std::string require_agreement(const engine::Prediction& mean, const engine::PublishedResult& published);

}  // namespace replisome::cli
