#include "cli/analysis/reference.h"

#include <fmt/core.h>
#include <htslib/faidx.h>
#include <spdlog/spdlog.h>

#include <filesystem>
#include <utility>

#include "cli/io/bases.h"
#include "cli/io/fasta_reader.h"
#include "cli/io/text.h"
#include "engine/common/errors.h"

namespace replisome::cli::analysis {
namespace {

constexpr uint64_t kBytesWorthAnIndex = uint64_t{64} << 20;

std::optional<InputFile> open_if_current(const std::string& index, const std::string& fasta) {
  namespace fs = std::filesystem;
  if (!fs::is_regular_file(index) || fs::last_write_time(index) < fs::last_write_time(fasta)) return std::nullopt;
  return InputFile(index);
}

std::optional<IndexedFasta> with_index_beside(const InputFile& file) {
  std::error_code ignored;
  if (file.path() == "-" || !std::filesystem::exists(file.path() + ".fai", ignored)) return std::nullopt;
  try {
    const std::optional<InputFile> fai = open_if_current(file.path() + ".fai", file.path());
    std::optional<IndexedFasta> indexed =
        fai ? open_with_index(file, *fai, open_if_current(file.path() + ".gzi", file.path())) : std::nullopt;
    if (indexed) return indexed;
  } catch (const engine::InputError&) {  // an index that cannot be read is as good as none
  }
  spdlog::warn("{}: its index is older than the file or does not describe it, and is not used", file.name());
  return std::nullopt;
}

std::optional<IndexedFasta> with_new_index(const InputFile& file) {
  const File fai = File::temporary();
  const File gzi = File::temporary();
  if (fai_build3(file.descriptor().path().c_str(), fai.path().c_str(), gzi.path().c_str()) != 0) return std::nullopt;
  return open_with_index(file, InputFile(fai.path()), InputFile(gzi.path()));
}

IndexedFasta with_copy_of_bases(const InputFile& file) {
  const File copy = File::temporary();
  std::map<std::string, Contig> contigs;
  std::string pending = "\n";  // so that no text can pass for gzip's first bytes
  int64_t copied = 0;
  const auto flush = [&] {
    copy.write_at(copied, pending);
    copied += std::ssize(pending);
    pending.clear();
  };
  for (FastaReader reader(file); reader.next_record();) {
    Contig contig = {.offset = copied + std::ssize(pending)};
    for (size_t seen = pending.size(); reader.append_piece(pending); seen = pending.size()) {
      if (pending.find(kTagBar, seen) != std::string::npos) contig.problem = "has a species tag, so no coordinates";
      if (pending.size() > 1 << 20) flush();
    }
    contig.length = copied + std::ssize(pending) - contig.offset;
    const auto [entry, is_new] = contigs.emplace(reader.name(), contig);
    if (!is_new) entry->second.problem = "is the name of several records";
  }
  flush();
  return {InputFile(copy.path()).open_unpacked(), std::move(contigs)};
}

IndexedFasta open_reference(const InputFile& file) {
  const FastaReader refuses_other_formats(file);
  if (std::optional<IndexedFasta> indexed = with_index_beside(file)) return std::move(*indexed);
  if (file.descriptor().size() > kBytesWorthAnIndex) {
    spdlog::info("reading all of {}; an index from samtools faidx would spare this", file.name());
  }
  if (std::optional<IndexedFasta> indexed = with_new_index(file)) return std::move(*indexed);
  return with_copy_of_bases(file);
}

/// What the names that UCSC and Ensembl give one chromosome have in common.
std::string bare_name(const std::string& name) {
  std::string bare = in_upper_case(name);
  if (bare.starts_with("CHR")) bare.erase(0, 3);
  return bare == "MT" ? "M" : bare;
}

}  // namespace

Reference::Reference(const std::string& path) : file_(path), fasta_(open_reference(file_)) {}

std::optional<int64_t> Reference::find_length(const std::string& name) const {
  const auto found = fasta_.contigs.find(name);
  return found == fasta_.contigs.end() ? std::nullopt : std::optional(found->second.length);
}

int64_t Reference::length(const std::string& name) const { return contig(name).length; }

const Contig& Reference::contig(const std::string& name) const {
  if (const auto found = fasta_.contigs.find(name); found != fasta_.contigs.end()) {
    if (found->second.problem.empty()) return found->second;
    throw BadRecord(fmt::format("in {}, {} {}", file_.name(), excerpt(name), found->second.problem));
  }
  const std::string missing = fmt::format("{} has no sequence named {}", file_.name(), excerpt(name));
  const std::string bare = bare_name(name);
  for (const std::string& other : {bare, "chr" + bare, "Chr" + bare, "CHR" + bare, bare == "M" ? "MT" : bare}) {
    if (fasta_.contigs.contains(other)) {
      throw BadRecord(fmt::format("{}, but has {}; give both files the same names", missing, excerpt(other)));
    }
  }
  throw BadRecord(fmt::format("{}; its names are like {}", missing, excerpt(fasta_.contigs.begin()->first)));
}

std::string Reference::bases(const std::string& name, int64_t begin, int64_t end) const {
  if (begin >= end) return {};
  const Contig& where = contig(name);
  const int64_t first = where.offset_of(begin);
  const int64_t count = where.offset_of(end - 1) + 1 - first;
  std::string text = fasta_.bytes_at(first, count);
  if (std::ssize(text) != count) file_.fail_as_damaged();
  if (count != end - begin) {
    std::erase_if(text, [](char c) { return c == '\n' || c == '\r' || c == ' ' || c == '\t'; });
  }
  if (std::ssize(text) != end - begin || text.find(kTagBar) != std::string::npos) {
    file_.fail(fmt::format("the lines of {} are not as its index says", excerpt(name)));
  }
  try {
    check_dna(text, begin + 1);
  } catch (const BadRecord& bad) {
    throw BadRecord(fmt::format("in {} of {}, {}", excerpt(name), file_.name(), bad.what()));
  }
  return text;
}

}  // namespace replisome::cli::analysis
