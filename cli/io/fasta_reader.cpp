#include "cli/io/fasta_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/io/bases.h"
#include "cli/io/text.h"

namespace replisome::cli {

FastaReader::FastaReader(const InputFile& file) : lines_(file), piece_bytes_(size_t{1} << 20) {
  advance();
  while (line_begins_with(';') || line_begins_with('#')) skip_line();
  if (ended_) file.fail("the file has no records");
  if (line_begins_with('@')) lines_.fail("this looks like FASTQ, and FASTA is needed");
  if (!line_begins_with('>')) {
    lines_.fail(fmt::format("expected a FASTA header (>name), found {}", excerpt(lines_.line())));
  }
}

void FastaReader::advance() {
  ended_ = !lines_.next(piece_bytes_);
  piece_is_taken_ = false;
}

void FastaReader::skip_line() {
  do advance();
  while (!ended_ && !lines_.begins_line());
}

bool FastaReader::line_begins_with(char sign) const {
  return !ended_ && lines_.begins_line() && trim(lines_.line()).front() == sign;
}

bool FastaReader::next_record() {
  while (!ended_ && !line_begins_with('>')) advance();
  if (ended_) return false;
  const std::string_view header = trim(trim(lines_.line()).substr(1));
  ++index_;
  name_ = header.empty() ? std::to_string(index_) : std::string(header.substr(0, header.find_first_of(kBlanks)));
  place_ = lines_.place();
  in_tag_ = tag_is_ambiguous_ = false;
  skip_line();
  return true;
}

bool FastaReader::append_piece(std::string& text) {
  if (piece_is_taken_) advance();
  while (!in_tag_ && line_begins_with(';')) skip_line();
  if (ended_ || line_begins_with('>')) return false;

  const std::string_view piece = lines_.line();
  const auto is_blank = [](char c) { return c == ' ' || c == '\t'; };
  piece_is_taken_ = true;
  first_stray_.reset();
  if (!in_tag_ && std::all_of(piece.begin(), piece.end(), is_letter)) {
    text += piece;
  } else {
    if (in_tag_ && lines_.begins_line() && is_blank(piece.front())) tag_is_ambiguous_ = true;
    for (size_t i = 0; i < piece.size(); ++i) {
      const char c = piece[i];
      if (c == kTagBar) in_tag_ = !in_tag_;
      if (!in_tag_ && is_blank(c)) continue;
      text += c;
      if (!first_stray_ && !in_tag_ && c != kTagBar && !is_letter(c)) first_stray_ = i;
    }
    if (in_tag_ && lines_.ends_line() && is_blank(piece.back())) tag_is_ambiguous_ = true;
  }
  return true;
}

}  // namespace replisome::cli
