#include "cli/prompts/fasta_prompts.h"

#include <fmt/core.h>

#include "cli/io/fasta_reader.h"
#include "cli/io/text.h"
#include "engine/common/errors.h"

namespace replisome::cli {

std::vector<Prompt> read_fasta_prompts(LineReader lines) {
  std::vector<Prompt> prompts;
  for (FastaReader records(std::move(lines)); records.next_record();) {
    Prompt prompt{.id = records.name(), .place = records.place()};
    while (records.append_piece(prompt.text)) {
      const LineReader& at = records.lines();
      // The model reads every byte, so only letters and tags pass.
      if (const auto stray = records.first_stray()) {
        at.fail(fmt::format(
            "column {} is no base, at {}; a FASTA prompt has letters and |species tags|, and JSONL takes any text",
            *stray + 1, excerpt(at.line().substr(*stray))));
      }
      if (records.tag_is_ambiguous()) at.fail(FastaReader::kAmbiguousTag);
    }
    if (records.in_tag()) {
      throw engine::InputError(fmt::format("{}: this record's species tag has no closing |", prompt.place));
    }
    prompts.push_back(std::move(prompt));
  }
  return prompts;
}

}  // namespace replisome::cli
