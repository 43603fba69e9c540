#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace replisome::cli {

/// The lines of a UTF-8 text file, whichever system saved it. Every failure is an InputError.
class LineReader {
 public:
  /// "-" is standard input.
  explicit LineReader(const std::string& path);

  /// Moves to the next line that is not blank. False at the end.
  bool next();
  /// Without its ending or a byte-order mark.
  std::string_view line() const { return line_; }
  /// For messages: the file's name.
  const std::string& name() const { return name_; }
  /// For messages: the file's name and the line's number.
  std::string place() const;

  [[noreturn]] void fail(std::string_view cause) const;

 private:
  bool read_line();

  std::string name_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::string line_;
  int64_t number_ = 0;
};

}  // namespace replisome::cli
