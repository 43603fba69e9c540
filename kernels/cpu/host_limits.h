#pragma once

#include <cstddef>
#include <string>

// What this process may use of its machine. A container sees its own limits at the root of cgroup v2.
namespace replisome::kernels::cpu {

constexpr const char* kCgroupRoot = "/sys/fs/cgroup";

/// The cores that it may run on, or its CPU quota rounded up if that is less.
int available_cores(const std::string& cgroup = kCgroupRoot);
size_t available_memory_bytes(const std::string& cgroup = kCgroupRoot);

}  // namespace replisome::kernels::cpu
