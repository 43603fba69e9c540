#include "engine/text/byte_tokenizer.h"

#include <algorithm>

namespace replisome::engine {

std::vector<Token> tokenize(std::string_view text) {
  std::vector<Token> tokens(text.size());
  std::transform(text.begin(), text.end(), tokens.begin(), [](unsigned char byte) { return byte; });
  return tokens;
}

std::string token_text(Token id) {
  if (id < 0x80) return {static_cast<char>(std::max<Token>(id, ' '))};
  return {static_cast<char>(0xc0 | (id >> 6)), static_cast<char>(0x80 | (id & 0x3f))};  // ids end at 511
}

}  // namespace replisome::engine
