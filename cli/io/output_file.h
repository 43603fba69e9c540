#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace replisome::cli {

/// The reader of a pipe has gone, as `head` does when it has enough. That calls for no message.
class OutputClosed : public std::runtime_error {
 public:
  OutputClosed() : std::runtime_error("the output was closed") {}
};

/// Where results go, unbuffered. A file is neither made nor emptied until the first result is written, so a run that
/// yields none leaves an earlier run's results alone.
class OutputFile {
 public:
  /// Empty or "-" is standard output. Throws InputError if the path cannot be written.
  explicit OutputFile(const std::string& path = {});
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  /// Throws InputError if writing here would destroy `input`, a path or "-".
  void refuse_to_overwrite(const std::string& input) const;

  /// Throws OutputClosed, or std::system_error.
  void write(std::string_view text);
  /// Throws std::system_error: network file systems report a full disk only here.
  void close();

 private:
  [[noreturn]] void fail() const;

  std::string path_;  // empty for standard output
  int descriptor_ = -1;
};

}  // namespace replisome::cli
