#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cli/io/line_reader.h"

namespace replisome::cli {

/// A FASTA file's records, each in pieces, so that none need be held whole. It drops comment lines, and blanks outside
/// Evo 2's species tags, in which blanks and semicolons count. Whether the rest is DNA is for the caller to check.
class FastaReader {
 public:
  static constexpr std::string_view kAmbiguousTag =
      "a species tag wraps at a blank, which may or may not belong to it; put the tag on one line";

  /// Throws InputError unless the file begins as FASTA does.
  explicit FastaReader(const InputFile& file);
  /// From the current line, which is the first header. Each piece is a whole line.
  explicit FastaReader(LineReader lines) : lines_(std::move(lines)) {}

  /// Moves to the next header. False at the end.
  bool next_record();
  /// The header's first word, or the record's index if it has none.
  const std::string& name() const { return name_; }
  /// For messages: the header's file and line.
  const std::string& place() const { return place_; }

  /// Appends the record's next piece. False after the last.
  bool append_piece(std::string& text);
  /// At the piece that was just appended.
  const LineReader& lines() const { return lines_; }
  /// Where that piece first has something that is no letter, outside a tag.
  std::optional<size_t> first_stray() const { return first_stray_; }
  bool in_tag() const { return in_tag_; }
  /// Of this record; see kAmbiguousTag.
  bool tag_is_ambiguous() const { return tag_is_ambiguous_; }

 private:
  void advance();
  /// Moves past every piece of this line.
  void skip_line();
  bool line_begins_with(char sign) const;

  LineReader lines_;
  size_t piece_bytes_ = std::string::npos;
  bool ended_ = false;
  bool piece_is_taken_ = false;
  int64_t index_ = -1;
  std::string name_;
  std::string place_;
  std::optional<size_t> first_stray_;
  bool in_tag_ = false;
  bool tag_is_ambiguous_ = false;
};

}  // namespace replisome::cli
