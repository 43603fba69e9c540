#pragma once

#include <string>

#include "replisome/client.h"

namespace replisome::cli {

/// A JSON object with the counts, and "relaxed" only if it is true.
std::string speculation_json(const Speculation& speculation);

/// One line, valid UTF-8 whatever the id and the prompt hold.
std::string jsonl_record(const std::string& id, const std::string& prompt, const GenerateResult& result,
                         bool with_logprobs);

/// One record. Where the model wrote something other than a letter, it has an N, and its header counts them.
/// Throws Error if a model of text has written something other than bases.
std::string fasta_record(const std::string& id, const GenerateResult& result);

}  // namespace replisome::cli
