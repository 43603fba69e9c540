#pragma once

#include <cstddef>
#include <vector>

namespace replisome::actors {

/// What a process takes of the machine. A page that several have touched counts in full for each.
struct ProcessUsage {
  double cpu_seconds = 0;
  size_t resident_bytes = 0;
  size_t peak_bytes = 0;
};

/// Of this process, and then of the others. One that has ended takes nothing.
std::vector<ProcessUsage> usage_of_processes(const std::vector<int>& other_pids = {});

}  // namespace replisome::actors
