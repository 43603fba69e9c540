#pragma once

#include "cli/bench/load_results.h"

namespace replisome::cli {

/// Starts each request when it is due, however many are open, and waits for them all. Throws Error if the cluster
/// cannot serve at the start, or refuses a request as invalid.
LoadResults run_load(const LoadPlan& plan, Client& client, std::chrono::milliseconds timeout);

}  // namespace replisome::cli
