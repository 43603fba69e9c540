#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "cli/analysis/file.h"

struct BGZF;
struct hFILE;

namespace replisome::cli::analysis {

using Bgzf = std::unique_ptr<BGZF, int (*)(BGZF*)>;

/// An input that can be read many times, by one reader at a time. Standard input ("-") and pipes are copied to a
/// temporary file. htslib gets descriptors, never the path, which it might take for a URL.
class InputFile {
 public:
  /// Throws InputError if it cannot be read.
  explicit InputFile(const std::string& path);

  const std::string& path() const { return path_; }
  /// For messages.
  const std::string& name() const { return name_; }
  const File& descriptor() const { return file_; }

  /// From the first byte. The caller closes it.
  hFILE* open_raw() const;
  /// From the first byte, unpacking gzip and BGZF.
  Bgzf open_unpacked() const;

  /// Throws InputError.
  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail_as_damaged() const;

 private:
  std::string path_;
  std::string name_;
  File file_;
};

}  // namespace replisome::cli::analysis
