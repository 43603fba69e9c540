#pragma once

#include <cstdint>

#include "cli/options/flags.h"
#include "replisome/client.h"

namespace replisome::cli {

/// The options that shape each token's distribution.
void declare_sampling(Flags& flags, GenerateRequest& request);
/// Throws InputError. The workers would too, but once for each request, and only after the model has loaded.
void check_sampling(const GenerateRequest& request);

uint64_t draw_seed();

}  // namespace replisome::cli
