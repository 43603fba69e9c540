#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "cli/analysis/run_record.h"
#include "cli/analysis/sections.h"
#include "cli/io/output_file.h"

namespace replisome::cli::analysis {

/// Where a run's results go: a stream, or a file with a run record beside it. A file is neither made nor emptied until
/// the first flush. The record names only bytes that the file has been given, so a kill at any point can be resumed.
class ResultFile {
 public:
  /// Empty or "-" is standard output. Throws InputError if the path cannot be written, or there is nothing sound to
  /// resume there.
  ResultFile(const std::string& path, bool resume);

  /// Throws InputError if the results or their record would destroy `input`.
  void refuse_to_overwrite(const std::string& input) const;
  bool is_stream() const { return record_path_.empty(); }

  /// Says what will be written, and gives the record that headers quote. Throws InputError if the run to be resumed
  /// was another.
  const RunRecord& describe(RunRecord record);
  /// Gives the point to go on from. Throws InputError if the file to be resumed has been changed.
  Mark begin(const Layout& layout);

  Sections& sections() { return *sections_; }
  /// Notes that all that has been written is final, and covers this many records.
  void mark(int64_t records, int64_t refused);
  /// Hands over what has been written, and saves the record about once a second.
  void flush();
  void close();

 private:
  void open_and_lock();
  Mark find_last_sound_mark();
  void put(uint64_t offset, std::string_view bytes);
  void save_record();

  std::string path_;
  std::string record_path_;  // empty for a stream
  OutputFile stream_;
  File file_;  // for a stream of several sections, a temporary one
  std::optional<Sections> sections_;

  std::optional<RunRecord> earlier_;
  RunRecord record_;
  bool has_unsaved_mark_ = false;
  std::chrono::steady_clock::time_point saved_at_;
};

}  // namespace replisome::cli::analysis
