#pragma once

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <string>
#include <vector>

#include "tests/cuda/executor/scoped_variable.h"

namespace replisome::executor {

/// Forks ranks 1 and up, each with a pretended GPU of its own, while the test has only one thread. At the end of the
/// scope it waits for them, and their failures fail the test.
class OtherRanks {
 public:
  OtherRanks(int ranks, const std::function<void(int rank)>& body)
      : devices_("REPLISOME_EXECUTOR_DEVICES", std::to_string(ranks).c_str()) {
    std::fflush(nullptr);
    for (int rank = 1; rank < ranks; ++rank) {
      const pid_t process = fork();
      if (process < 0) throw std::runtime_error("fork failed");
      if (processes_.emplace_back(process) != 0) continue;
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      setenv("CUDA_VISIBLE_DEVICES", std::to_string(rank).c_str(), 1);
      EXPECT_NO_THROW(body(rank));
      std::fflush(nullptr);
      _exit(testing::Test::HasFailure() ? 1 : 0);
    }
  }
  OtherRanks(const OtherRanks&) = delete;

  ~OtherRanks() {
    for (const pid_t process : processes_) {
      int status = 0;
      waitpid(process, &status, 0);
      EXPECT_TRUE(status == 0 || killed_) << "another rank ended with the status " << status;
    }
  }

  void kill_all() {
    killed_ = true;
    for (const pid_t process : processes_) kill(process, SIGKILL);
  }

 private:
  ScopedVariable devices_;
  ScopedVariable visible_{"CUDA_VISIBLE_DEVICES", nullptr};
  std::vector<pid_t> processes_;
  bool killed_ = false;
};

}  // namespace replisome::executor
