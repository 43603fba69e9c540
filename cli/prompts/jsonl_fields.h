#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace replisome::cli {

/// Whether a line of a prompt file may set this field.
bool is_prompt_field(std::string_view key);

/// Users keep their own columns beside prompts, so an unknown key is passed over, unless it looks meant for us:
/// then this gives the advice to refuse it with. `keys` are all those of its line.
std::optional<std::string> advice_for_unknown_field(std::string_view key, const std::vector<std::string>& keys);

}  // namespace replisome::cli
