#include "cli/analysis/variant_format.h"

#include <fmt/format.h>

#include "cli/analysis/cells.h"
#include "cli/analysis/table_row.h"

namespace replisome::cli::analysis {
namespace {

constexpr const char* kDeltaKey = "REPLISOME_DELTA";
constexpr std::string_view kProvenanceLine = "##replisome=";
constexpr std::string_view kVersionLine = "##fileformat=";

bool has_score(const Allele& allele, const std::vector<double>& scores) {
  return allele.kind == Allele::Kind::kScored && !scores.empty();
}

std::string delta_text(const Allele& allele, const std::vector<double>& scores) {
  return score_text(scores[allele.alt_window] - scores[allele.ref_window]);
}

}  // namespace

std::string variant_rows(const Variant& variant, const std::vector<double>& scores) {
  const std::vector<std::string>& cells = variant.record.cells;
  std::string rows;
  for (const Allele& allele : variant.alleles) {
    std::string values = "skipped\tskipped\tskipped";
    if (has_score(allele, scores)) {
      values = fmt::format("{}\t{}\t{}", score_text(scores[allele.ref_window]), score_text(scores[allele.alt_window]),
                           delta_text(allele, scores));
    } else if (allele.kind != Allele::Kind::kSkipped) {
      continue;
    }
    rows += fmt::format("{}\t{}\t{}\t{}\t{}\n", table_cell(cells[kVcfChrom]), variant.record.position,
                        table_cell(cells[kVcfRef]), table_cell(allele.text), values);
  }
  return rows;
}

std::string annotated_header(const VcfHeader& header, const std::string& contig_lines, const std::string& provenance) {
  std::string version = "##fileformat=VCFv4.2";
  std::string kept;
  for (const std::string& line : header.lines) {
    const bool is_from_earlier_run =
        line.starts_with(kProvenanceLine) || (line.starts_with("##INFO=") && header_field(line, "ID") == kDeltaKey);
    if (line.starts_with(kVersionLine)) {
      version = line;
    } else if (!is_from_earlier_run) {
      kept += line + '\n';
    }
  }
  return fmt::format(
      "{}\n{}{}##INFO=<ID={},Number=A,Type=Float,Description=\"Mean log-probability of the window with this allele, "
      "less that of the reference's window\">\n{}{}\n{}\n",
      version, kept, contig_lines, kDeltaKey, kProvenanceLine, provenance, fmt::join(header.columns, "\t"));
}

std::string annotated_record(const Variant& variant, const std::vector<double>& scores) {
  std::vector<std::string> cells = variant.record.cells;
  if (cells.empty()) return {};
  std::vector<std::string> entries = split(cells[kVcfInfo], ';');
  std::erase_if(entries, [](const std::string& entry) {
    return entry.empty() || entry == "." || entry.substr(0, entry.find('=')) == kDeltaKey;
  });

  std::vector<std::string> alts;
  std::vector<std::string> deltas;
  for (const Allele& allele : variant.alleles) {
    alts.push_back(allele.text);
    deltas.push_back(has_score(allele, scores) ? delta_text(allele, scores) : ".");
  }
  if (cells[kVcfAlt] != ".") entries.push_back(fmt::format("{}={}", kDeltaKey, fmt::join(deltas, ",")));
  cells[kVcfAlt] = fmt::format("{}", fmt::join(alts, ","));
  cells[kVcfInfo] = entries.empty() ? "." : fmt::format("{}", fmt::join(entries, ";"));
  return fmt::format("{}\n", fmt::join(cells, "\t"));
}

}  // namespace replisome::cli::analysis
