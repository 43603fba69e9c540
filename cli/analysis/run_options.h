#pragma once

#include <functional>
#include <memory>
#include <string>

#include "cli/analysis/analysis.h"
#include "cli/options/cluster.h"

namespace replisome::cli::analysis {

/// The options that score, embed and variants share, and the steps of their runs.
struct RunOptions {
  std::string fasta;
  bool keep_case = false;
  std::string output_file;
  bool resume = false;
  ClusterOptions cluster;

  void declare(Flags& flags);
  /// In lower case, such as ".tsv".
  std::string output_ending() const;

  /// `record` has the command's own options and inputs. `open_inputs` is called before the model loads.
  ExitStatus run(const Flags& flags, RunRecord record,
                 const std::function<std::unique_ptr<Analysis>()>& open_inputs) const;
};

inline std::string setting(bool is_on) { return is_on ? "on" : "off"; }

/// Throws InputError if a window of this many tokens does not fit the model.
void check_window(int64_t window, const ModelDescription& model);
/// Throws InputError, which names `what`, unless each base is one of the model's tokens.
void require_token_per_base(std::string_view what, const ModelDescription& model);
/// The longest record that may fit the context after `bos` tokens. Where only a worker can tell, any may.
int64_t most_bases(const ModelDescription& model, int64_t bos);

}  // namespace replisome::cli::analysis
