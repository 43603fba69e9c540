#include "actors/process_usage.h"

#include <ctime>
#include <fstream>
#include <string>

namespace replisome::actors {
namespace {

/// 0 is this process. Not getrusage(), whose peak may be that of the program which started it.
ProcessUsage usage_of_process(int pid) {
  ProcessUsage usage;
  clockid_t clock = 0;
  if (timespec time{}; clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0) {
    usage.cpu_seconds = static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
  }
  std::ifstream status("/proc/" + (pid == 0 ? "self" : std::to_string(pid)) + "/status");
  for (std::string line; std::getline(status, line);) {
    const auto bytes = [&] { return std::stoull(line.substr(line.find(':') + 1)) * 1024; };
    if (line.starts_with("VmRSS:")) usage.resident_bytes = bytes();
    if (line.starts_with("VmHWM:")) usage.peak_bytes = bytes();
  }
  return usage;
}

}  // namespace

std::vector<ProcessUsage> usage_of_processes(const std::vector<int>& other_pids) {
  std::vector<ProcessUsage> usages = {usage_of_process(0)};
  for (const int pid : other_pids) usages.push_back(usage_of_process(pid));
  return usages;
}

}  // namespace replisome::actors
