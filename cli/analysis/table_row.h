#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace replisome::cli::analysis {

std::vector<std::string> split(std::string_view text, char separator);

/// Without the quotes that a spreadsheet or R puts around a cell.
std::string unquoted(std::string_view cell);

/// A row's trimmed and unquoted cells, without empty ones at its end. Tabs divide them, or spaces do where tabs give
/// fewer than `least`.
std::vector<std::string> cells_of(std::string_view line, size_t least);

/// Empty unless the text is a whole number from 0 to 10^18. It may be written as pandas and R do: 100.0, 1.5e+07.
std::optional<int64_t> parse_position(std::string_view text);

}  // namespace replisome::cli::analysis
