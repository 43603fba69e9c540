#pragma once

#include <vector>

#include "cli/io/line_reader.h"
#include "cli/prompts/prompt_file.h"

namespace replisome::cli {

/// Reads from the current line, which begins the first record, to the end.
std::vector<Prompt> read_fasta_prompts(LineReader lines);

}  // namespace replisome::cli
