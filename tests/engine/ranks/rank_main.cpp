#include <unistd.h>

#include <csignal>

#include "engine/engine.h"

// A rank of a test's engine. SIGUSR1 hangs the thread that gets it, while the others go on.
int main() {
  std::signal(SIGUSR1, [](int /*signal*/) {
    for (;;) pause();
  });
  return replisome::engine::run_rank();
}
