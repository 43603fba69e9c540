#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cli/analysis/sections.h"
#include "replisome/client.h"

namespace replisome::cli::analysis {

/// By flag, such as {"--reduce", "mean"}.
using Settings = std::map<std::string, std::string>;

/// A point between two records, from which a run can go on.
struct Mark {
  int64_t records = 0;
  int64_t refused = 0;  // of those
  Extent written;
};

/// What made an output file and how far it got. It is stored beside that file, as JSON.
struct RunRecord {
  std::string command;
  Model model;
  std::string layers;  // such as "1 bf16; 2-4 fp8"; empty where the precision says it all
  Settings options;    // all that change the output
  Settings inputs;     // their paths, for people: the digest is what counts
  std::string input_digest;
  int64_t records = 0;
  std::vector<Mark> marks;  // in order

  bool is_complete() const { return !marks.empty() && marks.back().records == records; }
};

std::string run_record_text(const RunRecord& record);
/// Throws InputError, which names `path`.
RunRecord parse_run_record(const std::string& text, const std::string& path);

/// The command, the model and the options as one line of JSON, for a file's own header.
std::string provenance(const RunRecord& record);

/// Why `later` cannot continue `earlier`; empty if it can.
std::string difference(const RunRecord& earlier, const RunRecord& later);

}  // namespace replisome::cli::analysis
