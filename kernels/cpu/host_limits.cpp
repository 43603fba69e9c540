#include "kernels/cpu/host_limits.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <thread>

namespace replisome::kernels::cpu {

// Without a limit a file is absent or says "max", and reading a number fails.

int available_cores(const std::string& cgroup) {
  cpu_set_t set;
  size_t cores = sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : std::thread::hardware_concurrency();
  size_t quota = 0;
  size_t period = 0;
  if (std::ifstream file(cgroup + "/cpu.max"); file >> quota >> period) {
    cores = std::min(cores, (quota + period - 1) / period);
  }
  return static_cast<int>(cores);
}

size_t available_memory_bytes(const std::string& cgroup) {
  const size_t physical = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
  size_t limit = 0;
  std::ifstream file(cgroup + "/memory.max");
  return file >> limit ? std::min(physical, limit) : physical;
}

}  // namespace replisome::kernels::cpu
