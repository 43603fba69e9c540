#include "engine/text/utf8.h"

#include <cstdint>
#include <utility>

namespace replisome::engine {
namespace {

struct CharacterStart {
  size_t bytes = 0;  // that may begin a character, or else 1
  bool whole = false;
  bool may_go_on = false;  // the text ends inside the character
};

/// By table 3-7 of the Unicode standard, whose second bytes rule out overlong forms, surrogates and all past U+10FFFF.
CharacterStart start_of(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  if (lead < 0x80) return {1, true};
  if (lead < 0xc2 || lead > 0xf4) return {1};
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  uint8_t least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  uint8_t most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  for (size_t i = 1; i < length; ++i) {
    if (i == text.size()) return {i, false, true};
    if (const auto byte = static_cast<uint8_t>(text[i]); byte < least || byte > most) return {i};
    least = 0x80;
    most = 0xbf;
  }
  return {length, true};
}

}  // namespace

std::string to_utf8(char32_t character) {
  if (character < 0x80) return {static_cast<char>(character)};
  if (character > 0x10ffff || (character >= 0xd800 && character < 0xe000)) return std::string(kReplacementCharacter);
  const int following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  std::string bytes{static_cast<char>((0xff80 >> following) | (character >> (6 * following)))};
  for (int i = following - 1; i >= 0; --i) bytes += static_cast<char>(0x80 | ((character >> (6 * i)) & 0x3f));
  return bytes;
}

char32_t take_character(std::string_view& text) {
  const size_t bytes = start_of(text).bytes;
  char32_t character = static_cast<uint8_t>(text.front()) & (bytes == 1 ? 0x7f : 0x7f >> bytes);
  for (size_t i = 1; i < bytes; ++i) character = (character << 6) | (text[i] & 0x3f);
  text.remove_prefix(bytes);
  return character;
}

std::string_view character_at(std::string_view text, size_t offset) {
  text.remove_prefix(offset);
  return text.empty() ? text : text.substr(0, start_of(text).bytes);
}

std::string_view character_before(std::string_view text, size_t offset) {
  size_t begin = offset;
  while (begin > 0 && is_continuation(text[--begin])) {
  }
  return text.substr(begin, offset - begin);
}

size_t valid_utf8_bytes(std::string_view text) {
  size_t valid = 0;
  while (valid < text.size()) {
    const CharacterStart start = start_of(text.substr(valid));
    if (!start.whole) break;
    valid += start.bytes;
  }
  return valid;
}

std::string made_valid_utf8(std::string_view bytes) {
  Utf8Decoder decoder;
  const std::string whole = decoder.push(bytes);
  return whole + decoder.flush();
}

std::string in_upper_case(std::string text) {
  for (char& c : text) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return text;
}

std::string Utf8Decoder::push(std::string_view bytes) {
  held_ += bytes;
  std::string text;
  std::string_view rest = held_;
  while (!rest.empty()) {
    const CharacterStart start = start_of(rest);
    if (start.may_go_on) break;
    text += start.whole ? rest.substr(0, start.bytes) : kReplacementCharacter;
    rest.remove_prefix(start.bytes);
  }
  held_.erase(0, held_.size() - rest.size());
  return text;
}

std::string Utf8Decoder::flush() { return std::string(std::exchange(held_, {}).empty() ? "" : kReplacementCharacter); }

}  // namespace replisome::engine
