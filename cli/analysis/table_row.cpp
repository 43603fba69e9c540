#include "cli/analysis/table_row.h"

#include <algorithm>
#include <charconv>

#include "cli/io/text.h"

namespace replisome::cli::analysis {

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find(separator, begin), text.size());
    parts.emplace_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return parts;
}

std::string unquoted(std::string_view cell) {
  if (cell.size() < 2 || cell.front() != '"' || cell.back() != '"') return std::string(cell);
  std::string text;
  for (size_t i = 1; i + 1 < cell.size(); i += cell.substr(i, 2) == "\"\"" ? 2 : 1) text += cell[i];
  return text;
}

std::vector<std::string> cells_of(std::string_view line, size_t least) {
  std::vector<std::string> cells = split(trim(line), '\t');
  if (cells.size() < least) {
    std::string spaced(line);
    std::replace(spaced.begin(), spaced.end(), '\t', ' ');
    cells = split(spaced, ' ');
    std::erase(cells, "");
  }
  for (std::string& cell : cells) cell = unquoted(trim(cell));
  return cells;
}

std::optional<int64_t> parse_position(std::string_view text) {
  if (text.ends_with(".0")) text.remove_suffix(2);
  std::string digits;
  // R writes only round numbers so. Longer digits, or a spreadsheet's capital E, have likely been rounded.
  if (const size_t e = text.find("e+"); (e == 1 || (e > 2 && e < 5 && text[1] == '.')) && text.size() == e + 4) {
    digits = text.substr(0, e);
    digits.erase(1, 1);
    const int64_t zeros = parse_position(text.substr(e + 2)).value_or(-1) + 1 - std::ssize(digits);
    if (zeros < 0) return std::nullopt;
    text = digits.append(zeros, '0');
  }
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < 0 || value > 1'000'000'000'000'000'000) return std::nullopt;
  return value;
}

}  // namespace replisome::cli::analysis
