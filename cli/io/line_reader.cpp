#include "cli/io/line_reader.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstring>

#include "cli/io/text.h"
#include "engine/errors.h"

namespace replisome::cli {

LineReader::LineReader(const std::string& path)
    : name_(path == "-" ? "standard input" : printable(path)),
      file_(path == "-" ? stdin : std::fopen(path.c_str(), "rbe"),
            [](std::FILE* file) { return file == stdin ? 0 : std::fclose(file); }) {
  if (!file_) throw engine::InputError(fmt::format("cannot read {}: {}", name_, std::strerror(errno)));
}

bool LineReader::next() {
  while (read_line()) {
    if (!trim(line_).empty()) return true;
  }
  return false;
}

std::string LineReader::place() const { return fmt::format("{}, line {}", name_, number_); }

void LineReader::fail(std::string_view cause) const { throw engine::InputError(fmt::format("{}: {}", place(), cause)); }

bool LineReader::read_line() {
  std::FILE* file = file_.get();
  line_.clear();
  ++number_;
  int byte = 0;
  while ((byte = getc_unlocked(file)) != EOF && byte != '\n' && byte != '\r' && byte != '\0') {
    line_.push_back(static_cast<char>(byte));
  }
  if (byte == '\r') {
    const int following = getc_unlocked(file);
    if (following != '\n') std::ungetc(following, file);
  }
  if (std::ferror(file)) throw engine::InputError(fmt::format("cannot read {}: {}", name_, std::strerror(errno)));

  if (line_.starts_with("\x1f\x8b")) fail("this is gzip; unpack it, or pipe it through zcat and give - as the file");
  if (line_.starts_with("\xff\xfe") || line_.starts_with("\xfe\xff")) fail("this is UTF-16; save it as UTF-8");
  if (byte == '\0') fail("a zero byte: this is UTF-16 or binary data, and UTF-8 text is needed");
  // Joining files with cat leaves a mark on later lines too.
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (line_.starts_with(kByteOrderMark)) line_.erase(0, kByteOrderMark.size());
  return byte != EOF || !line_.empty();
}

}  // namespace replisome::cli
