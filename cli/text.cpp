#include "cli/text.h"

#include <fmt/core.h>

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
  while (length > 0 && continues_character(text[length])) --length;
  return fmt::format("'{}...'", printable(text.substr(0, length)));
}

}  // namespace replisome::cli
