#include "cli/io/text.h"

#include <fmt/core.h>

#include <algorithm>
#include "engine/text/utf8.h"

namespace replisome::cli {

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlanks) + 1 - first);
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (is_control(c)) {
      result += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      result += c;
    }
  }
  return result;
}

std::string excerpt(std::string_view text) {
  size_t length = 60;
  if (text.size() <= length) return fmt::format("'{}'", printable(text));
  while (length > 0 && engine::is_continuation(text[length])) --length;
  return fmt::format("'{}...'", printable(text.substr(0, length)));
}

std::string aligned(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], printable(row[i]).size());
  }
  std::string table;
  for (const auto& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) table += fmt::format("{:{}}  ", printable(row[i]), widths[i]);
    table += printable(row.back()) + '\n';
  }
  return table;
}

}  // namespace replisome::cli
