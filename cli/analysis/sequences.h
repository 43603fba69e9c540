#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cli/analysis/reference.h"
#include "cli/io/fasta_reader.h"

namespace replisome::cli::analysis {

/// A FASTA record, or a BED region of one.
struct Sequence {
  std::string id;
  std::string place;    // for messages: the file, the line and the id
  std::string problem;  // why it cannot be used; it then has no text
  std::string text;

  std::string chromosome;
  int64_t start = 0;      // of its leftmost base there, from 0
  bool reversed = false;  // the text is the minus strand's
};

/// What a command can take.
struct SequenceRules {
  int64_t least = 2;
  int64_t most = 0;
  std::string if_too_long;  // ends the message
  std::string if_tagged;    // why a species tag is refused; empty if it is not
  bool keep_case = false;
};

/// The sequences that --fasta and --regions name, in order.
class Sequences {
 public:
  /// Without `regions`, each record is one. Throws InputError.
  Sequences(const std::string& fasta, const std::string& regions);

  /// Goes back to the first.
  void rewind(SequenceRules rules);
  /// Empty after the last. Throws InputError if the file is damaged.
  std::optional<Sequence> next();

 private:
  bool next_record(Sequence& sequence);
  bool next_region(Sequence& sequence);
  /// Each throws BadRecord.
  void cut_region(const std::vector<std::string>& cells, Sequence& sequence) const;
  void check_length(int64_t length) const;

  InputFile listing_;  // the BED file if there is one, else the FASTA
  std::optional<Reference> reference_;
  std::optional<FastaReader> records_;
  std::optional<LineReader> regions_;
  SequenceRules rules_;
};

}  // namespace replisome::cli::analysis
