#include "cli/analysis/cells.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cmath>

#include "cli/io/text.h"

namespace replisome::cli::analysis {

std::string table_cell(std::string_view text) {
  if (!text.starts_with('"')) return printable(text);
  std::string cell = "\"";
  for (const char c : printable(text)) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

std::string score_text(double score) { return fmt::format("{:.9f}", score); }

void append_json_number(std::string& text, float value) {
  if (!std::isfinite(value)) {
    text += "null";
    return;
  }
  std::array<char, 32> digits;
  text.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
}

void append_json_array(std::string& text, std::span<const float> values) {
  text += '[';
  for (size_t i = 0; i < values.size(); ++i) {
    if (i > 0) text += ',';
    append_json_number(text, values[i]);
  }
  text += ']';
}

}  // namespace replisome::cli::analysis
