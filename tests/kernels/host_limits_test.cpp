#include "kernels/cpu/host_limits.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace replisome::kernels::cpu {
namespace {

TEST(HostLimits, AContainersLimitsCount) {
  const std::string cgroup = ::testing::TempDir() + "cgroup-" + std::to_string(getpid());
  const int cores = available_cores(cgroup);
  const size_t memory = available_memory_bytes(cgroup);
  std::filesystem::create_directory(cgroup);
  std::ofstream(cgroup + "/cpu.max") << "max 100000\n";
  std::ofstream(cgroup + "/memory.max") << "max\n";
  EXPECT_EQ(available_cores(cgroup), cores);
  EXPECT_EQ(available_memory_bytes(cgroup), memory);
  std::ofstream(cgroup + "/cpu.max") << "50000 100000\n";
  std::ofstream(cgroup + "/memory.max") << "1048576\n";
  EXPECT_EQ(available_cores(cgroup), 1);
  EXPECT_EQ(available_memory_bytes(cgroup), 1048576);
  std::filesystem::remove_all(cgroup);
}

}  // namespace
}  // namespace replisome::kernels::cpu
