#include "cli/analysis/sequences.h"

#include <fmt/core.h>

#include <utility>

#include "cli/analysis/table_row.h"
#include "cli/io/bases.h"
#include "cli/io/text.h"
#include "replisome/scoring.h"

namespace replisome::cli::analysis {
namespace {

enum BedColumn { kBedChromosome, kBedStart, kBedEnd, kBedName, kBedScore, kBedStrand };

/// Comments, a genome browser's settings, and the names of the columns.
bool is_no_region(const std::vector<std::string>& cells) {
  if (cells[0].starts_with('#')) return true;
  if (cells.size() > kBedStart && parse_position(cells[kBedStart])) return false;
  const std::string word = cells[0].substr(0, cells[0].find(' '));
  return word == "track" || word == "browser" ||
         (cells.size() > kBedEnd && in_lower_case(cells[kBedStart]).ends_with("start"));
}

/// Empty at the end.
std::vector<std::string> next_bed_row(LineReader& lines) {
  while (lines.next()) {
    std::vector<std::string> cells = cells_of(lines.line(), kBedEnd + 1);
    if (!is_no_region(cells)) return cells;
  }
  return {};
}

int64_t bed_coordinate(const char* column, const std::string& cell) {
  const std::optional<int64_t> value = parse_position(cell);
  if (!value) throw BadRecord(fmt::format("the {} is {}, and must be a whole number from 0", column, excerpt(cell)));
  return *value;
}

}  // namespace

Sequences::Sequences(const std::string& fasta, const std::string& regions)
    : listing_(regions.empty() ? fasta : regions) {
  if (regions.empty()) {
    records_.emplace(listing_);
    return;
  }
  const std::vector<std::string> first = next_bed_row(regions_.emplace(listing_));
  if (first.empty()) listing_.fail("the file has no regions");
  if (first[0].starts_with('>')) listing_.fail("this is FASTA, and --regions takes BED");
  reference_.emplace(fasta);
}

void Sequences::rewind(SequenceRules rules) {
  rules_ = std::move(rules);
  if (reference_) {
    regions_.emplace(listing_);
  } else {
    records_.emplace(listing_);
  }
}

std::optional<Sequence> Sequences::next() {
  Sequence sequence;
  try {
    if (!(reference_ ? next_region(sequence) : next_record(sequence))) return std::nullopt;
    if (!rules_.keep_case) sequence.text = in_upper_case(std::move(sequence.text));
  } catch (const BadRecord& bad) {
    sequence.problem = bad.what();
    sequence.text = std::string();
  }
  return sequence;
}

bool Sequences::next_record(Sequence& sequence) {
  if (!records_->next_record()) return false;
  sequence.id = sequence.chromosome = records_->name();
  sequence.place = fmt::format("{} (id {})", records_->place(), excerpt(sequence.id));
  int64_t dropped = 0;  // a record that will be refused is only measured
  while (records_->append_piece(sequence.text)) {
    if (dropped + std::ssize(sequence.text) <= rules_.most) continue;
    dropped += std::ssize(sequence.text);
    sequence.text.clear();
  }
  check_dna(sequence.text);
  check_length(dropped + std::ssize(sequence.text));
  if (records_->tag_is_ambiguous()) throw BadRecord(std::string(FastaReader::kAmbiguousTag));
  if (!rules_.if_tagged.empty() && sequence.text.find(kTagBar) != std::string::npos) throw BadRecord(rules_.if_tagged);
  return true;
}

bool Sequences::next_region(Sequence& sequence) {
  const std::vector<std::string> cells = next_bed_row(*regions_);
  if (cells.empty()) return false;
  sequence.place = regions_->place();
  if (cells.size() <= kBedEnd) {
    throw BadRecord(fmt::format("expected a chromosome, a start and an end with tabs between, found {}",
                                excerpt(regions_->line())));
  }
  sequence.chromosome = cells[kBedChromosome];
  sequence.reversed = cells.size() > kBedStrand && cells[kBedStrand] == "-";
  const bool is_named = cells.size() > kBedName && !cells[kBedName].empty() && cells[kBedName] != ".";
  const auto in_full = [](const std::string& cell) {
    const std::optional<int64_t> value = parse_position(cell);
    return value ? std::to_string(*value) : cell;
  };
  sequence.id = is_named ? cells[kBedName]
                         : fmt::format("{}:{}-{}{}", sequence.chromosome, in_full(cells[kBedStart]),
                                       in_full(cells[kBedEnd]), sequence.reversed ? "(-)" : "");
  sequence.place += fmt::format(" (id {})", excerpt(sequence.id));
  cut_region(cells, sequence);
  return true;
}

void Sequences::cut_region(const std::vector<std::string>& cells, Sequence& sequence) const {
  sequence.start = bed_coordinate("start", cells[kBedStart]);
  const int64_t end = bed_coordinate("end", cells[kBedEnd]);
  if (end < sequence.start) throw BadRecord(fmt::format("the end, {}, is before the start, {}", end, sequence.start));
  const std::string strand = cells.size() > kBedStrand ? cells[kBedStrand] : "";
  if (const auto minus = std::find(cells.begin() + kBedName, cells.end(), "-");
      minus != cells.end() && strand != "+" && strand != "-" && strand != ".") {
    throw BadRecord(fmt::format("column {} is '-', and BED has the strand in column 6", minus - cells.begin() + 1));
  }
  if (const int64_t length = reference_->length(sequence.chromosome); end > length) {
    throw BadRecord(fmt::format("it ends at {}, past the end of {}, which has {} bases; is this another assembly?", end,
                                excerpt(sequence.chromosome), length));
  }
  check_length(end - sequence.start);
  sequence.text = reference_->bases(sequence.chromosome, sequence.start, end);
  if (sequence.reversed) sequence.text = reverse_complement(sequence.text);
}

void Sequences::check_length(int64_t length) const {
  if (length == 0) throw BadRecord("it is empty");
  if (length < rules_.least) throw BadRecord("it has only one base, and two are needed");
  if (length > rules_.most) {
    throw BadRecord(fmt::format("it has {} bases, and the model's context has room for {}; {}", length, rules_.most,
                                rules_.if_too_long));
  }
}

}  // namespace replisome::cli::analysis
