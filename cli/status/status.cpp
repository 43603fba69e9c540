#include <spdlog/spdlog.h>

#include <cstdlib>
#include <future>

#include "cli/io/output_file.h"
#include "cli/options/cluster.h"
#include "cli/options/command.h"
#include "cli/status/status_format.h"

namespace replisome::cli {
namespace {

class StatusCommand : public Command {
 public:
  void declare(Flags& flags) override {
    flags.texts("--connect", "HOST:PORT", connect_, std::string("A coordinator; by default ") + kDefaultCoordinator);
    declare_client(flags, client_);
    flags.seconds("--timeout", timeout_, "The longest wait for the answer, connecting included (default: no limit)");
    flags.choice("--format", format_, {{"table", &status_table}, {"json", &status_json}}, "For people, or for scripts");
    flags.text("--output-file", "FILE", output_file_, "Write here, not to standard output");
  }

  ExitStatus run(const Flags& /*flags*/) override {
    OutputFile output(output_file_);
    output.refuse_to_overwrite(client_.key_file);
    if (connect_.empty()) connect_.emplace_back(kDefaultCoordinator);
    output.write(format_(ask()));
    output.close();
    return ExitStatus::kSuccess;
  }

 private:
  ClusterStatus ask() const {
    auto answer = std::async(std::launch::async, [this] { return Client(connect_, client_).status(); });
    if (timeout_.count() > 0 && answer.wait_for(timeout_) != std::future_status::ready) {
      spdlog::error("no coordinator answered within --timeout");
      std::_Exit(static_cast<int>(ExitStatus::kFailure));  // a name lookup cannot be interrupted
    }
    return answer.get();
  }

  std::vector<std::string> connect_;
  ClientOptions client_;
  std::chrono::milliseconds timeout_{0};
  std::string (*format_)(const ClusterStatus&) = &status_table;
  std::string output_file_;
};

}  // namespace

std::shared_ptr<Command> status_command() { return std::make_shared<StatusCommand>(); }

}  // namespace replisome::cli
