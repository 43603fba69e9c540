#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace replisome::engine {

constexpr std::string_view kReplacementCharacter = "\xef\xbf\xbd";

constexpr bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

/// U+FFFD for a number that is no character.
std::string to_utf8(char32_t character);

/// Removes the first character of a valid text that is not empty, and returns it.
char32_t take_character(std::string_view& text);

/// The character of a valid text that begins at `offset`; empty at the text's end.
std::string_view character_at(std::string_view text, size_t offset);
/// The bytes before `offset`, back to where a character begins; empty at the text's start.
std::string_view character_before(std::string_view text, size_t offset);

/// How many of the first bytes are whole, valid characters.
size_t valid_utf8_bytes(std::string_view text);

/// As a Utf8Decoder gives it.
std::string made_valid_utf8(std::string_view bytes);

/// ASCII only, whatever the locale: other bytes are parts of characters.
std::string in_upper_case(std::string text);

/// Turns a stream of bytes into valid UTF-8. As in Python and Rust, the longest run that could have begun a character
/// becomes one U+FFFD, so the result does not depend on how the stream is cut.
class Utf8Decoder {
 public:
  /// Holds back a character that is not yet whole.
  std::string push(std::string_view bytes);
  /// Ends the stream.
  std::string flush();

 private:
  std::string held_;
};

}  // namespace replisome::engine
