#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/options/flags.h"

namespace replisome::cli {

enum class ExitStatus { kSuccess = 0, kFailure = 1, kBadInput = 2 };

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Flags& flags) = 0;
  /// An InputError ends the program with kBadInput, and any other exception with kFailure.
  virtual ExitStatus run(const Flags& flags) = 0;
};

struct CommandEntry {
  std::string name;
  std::string summary;
  std::shared_ptr<Command> command;
};

/// Parses the arguments and runs the command that they name, or prints the help or the version.
ExitStatus dispatch(const std::vector<CommandEntry>& commands, int argc, const char* const* argv);

std::shared_ptr<Command> bench_command();
std::shared_ptr<Command> embed_command();
std::shared_ptr<Command> generate_command();
std::shared_ptr<Command> keygen_command();
std::shared_ptr<Command> pull_command();
std::shared_ptr<Command> quantize_command();
std::shared_ptr<Command> score_command();
std::shared_ptr<Command> serve_command();
std::shared_ptr<Command> status_command();
std::shared_ptr<Command> variants_command();
std::shared_ptr<Command> verify_command();

}  // namespace replisome::cli
