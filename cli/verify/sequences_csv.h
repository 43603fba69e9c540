#pragma once

#include <string>
#include <vector>

namespace replisome::cli {

/// The column named Sequence, in upper case, of a table with commas, semicolons or tabs. Each has at least two bases.
/// Throws InputError.
std::vector<std::string> read_sequences_csv(const std::string& path);

}  // namespace replisome::cli
