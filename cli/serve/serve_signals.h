#pragma once

#include <chrono>
#include <csignal>

namespace replisome::cli {

/// SIGINT and SIGTERM as events. Make it before any thread, so that they interrupt none.
class StopSignals {
 public:
  StopSignals() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGINT);
    sigaddset(&signals_, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  /// Gives the signal, or 0 once `over`. It asks seldom, since a server spends its life here.
  template <class Condition>
  int wait_unless(const Condition& over) const {
    constexpr timespec kPause = {.tv_nsec = 250'000'000};
    while (!over()) {
      if (const int signal = sigtimedwait(&signals_, nullptr, &kPause); signal > 0) return signal;
    }
    return 0;
  }

  enum class Ending { kDone, kSignal, kTimeout };

  /// Waits for whichever comes first.
  template <class Condition>
  Ending wait_until(const Condition& done, std::chrono::milliseconds timeout = std::chrono::milliseconds::max()) const {
    constexpr timespec kPause = {.tv_nsec = 10'000'000};
    const auto start = std::chrono::steady_clock::now();
    while (!done()) {
      const auto spent = std::chrono::steady_clock::now() - start;
      if (std::chrono::duration_cast<std::chrono::milliseconds>(spent) >= timeout) return Ending::kTimeout;
      if (sigtimedwait(&signals_, nullptr, &kPause) > 0) return Ending::kSignal;
    }
    return Ending::kDone;
  }

 private:
  sigset_t signals_;
};

}  // namespace replisome::cli
