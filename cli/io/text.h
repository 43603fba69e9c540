#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace replisome::cli {

constexpr std::string_view kBlanks = " \t";

constexpr bool is_letter(char c) { return (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z'); }
constexpr bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7f; }

std::string_view trim(std::string_view text);

/// Spells control characters as \xNN, so that a user's text stays on its line of a log or table.
std::string printable(std::string_view text);

/// Printable, in quotes, and cut short if it is long.
std::string excerpt(std::string_view text);

/// A table with printable cells in aligned columns. The first row has them all.
std::string aligned(const std::vector<std::vector<std::string>>& rows);

}  // namespace replisome::cli
