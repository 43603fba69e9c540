#pragma once

#include <string>

namespace replisome::engine {

/// Whether this value of --draft is a head, and not a whole model. It reads no weights.
bool names_a_head(const std::string& draft);

}  // namespace replisome::engine
