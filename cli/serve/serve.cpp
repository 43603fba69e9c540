#include <fmt/core.h>

#include <cstdlib>
#include <future>

#include "cli/io/output_file.h"
#include "cli/options/command.h"
#include "cli/serve/serve_options.h"
#include "cli/serve/serve_service.h"
#include "cli/serve/serve_signals.h"

namespace replisome::cli {
namespace {

using actors::log_event;
using actors::LogLevel;
using Ending = StopSignals::Ending;

/// With the default --drain-timeout, within the 30 s that Kubernetes gives a pod by default.
constexpr std::chrono::seconds kTeardownPatience{4};

template <class Result>
auto completion_of(const std::future<Result>& work) {
  return [&work] { return work.wait_for(std::chrono::seconds(0)) == std::future_status::ready; };
}

[[noreturn]] void abandon(std::string_view message, LogLevel level, ExitStatus status) {
  log_event(level, message);
  std::_Exit(static_cast<int>(status));
}

class ServeCommand : public Command {
 public:
  void declare(Flags& flags) override { options_.declare(flags); }

  ExitStatus run(const Flags& flags) override {
    actors::start_service_log(options_.log_format, options_.log_level, options_.role_name());
    options_.settle(flags);

    OutputFile addresses;
    const StopSignals signals;
    auto service = std::make_unique<Service>(options_);
    addresses.write(fmt::format("http {}\n", service->http_address()));
    service->start(options_.node.role == actors::Role::kCoordinator ? nullptr : load_model(signals));
    addresses.write(fmt::format("listen {}\n", service->address()));
    log_event(LogLevel::kInfo, "serving", {{"listen", service->address()}, {"http", service->http_address()}});

    if (signals.wait_unless([&] { return !service->lost_ranks().empty(); }) == SIGTERM) drain(*service, signals);
    const std::string loss = service->lost_ranks();
    if (!loss.empty()) log_event(LogLevel::kError, "the model has lost its ranks", {{"cause", loss}});
    const ExitStatus status = loss.empty() ? ExitStatus::kSuccess : ExitStatus::kFailure;
    log_event(LogLevel::kInfo, "stopping");
    // An engine ends only between steps, and a stuck one never.
    const auto teardown = std::async(std::launch::async, [&service] { service.reset(); });
    if (signals.wait_until(completion_of(teardown), kTeardownPatience) != Ending::kDone) {
      abandon("exiting before every thread has ended", LogLevel::kWarning, status);
    }
    return status;
  }

 private:
  std::shared_ptr<engine::Engine> load_model(const StopSignals& signals) const {
    auto loading = std::async(std::launch::async, [this] { return options_.model.load(options_.node.role); });
    // A load cannot be interrupted and may take minutes. Nothing has been accepted yet, so nothing is lost.
    if (signals.wait_until(completion_of(loading)) != Ending::kDone) {
      abandon("stopping while the model loads", LogLevel::kInfo, ExitStatus::kSuccess);
    }
    return loading.get();
  }

  void drain(Service& service, const StopSignals& signals) const {
    service.drain();
    log_event(LogLevel::kInfo, "draining", {{"timeout_ms", options_.drain_timeout.count()}});
    const auto over = [&service] { return service.drained() || !service.lost_ranks().empty(); };
    const Ending ending = signals.wait_until(over, options_.drain_timeout);
    if (!service.lost_ranks().empty()) return;
    if (ending == Ending::kDone) return log_event(LogLevel::kInfo, "drained");
    log_event(LogLevel::kWarning, "the drain was cut short",
              {{"by", ending == Ending::kSignal ? "a signal" : "--drain-timeout"}});
  }

  ServeOptions options_;
};

}  // namespace

std::shared_ptr<Command> serve_command() { return std::make_shared<ServeCommand>(); }

}  // namespace replisome::cli
