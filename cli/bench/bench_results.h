#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace replisome::cli {

/// A rate in bytes or FLOPs a second, and the hardware's, measured just before and after.
struct Utilization {
  double rate = 0;
  double ceiling = 0;

  double share() const { return rate / ceiling; }
};

struct BenchCase {
  int sequences = 1;
  int prompt_tokens = 0;
  double tokens_per_s = 0;
  std::optional<Utilization> arithmetic;
  std::optional<Utilization> memory;           // for decode
  std::optional<double> unsplit_tokens_per_s;  // in the same round, with as many threads in all

  double unsplit_ratio() const { return tokens_per_s / unsplit_tokens_per_s.value(); }
  /// Whether it is nearer to the memory's ceiling than to the arithmetic's.
  bool memory_bound() const { return memory && arithmetic && memory->share() > arithmetic->share(); }
  const std::optional<Utilization>& nearest_ceiling() const { return memory_bound() ? memory : arithmetic; }
};

struct RankMemory {
  size_t peak_bytes = 0;
  size_t resident_bytes = 0;
};

struct BenchMemory {
  size_t peak_bytes = 0;  // resident, of all ranks, without the buffer that measures bandwidth
  size_t weight_bytes = 0;
  size_t cache_bytes = 0;             // the most in use at once
  std::optional<size_t> gpu_bytes;    // in use at the end, by every process; of rank 0's GPU
  std::vector<RankMemory> ranks;      // of a split model
  std::optional<size_t> share_bytes;  // a rank's, of the unsplit model's weights and cache
};

/// What is optional is known only of an embedded cluster.
struct BenchResults {
  std::string model;
  std::string arithmetic;
  std::optional<int> threads;  // of each rank
  std::string gpu;             // empty on the CPU
  std::vector<BenchCase> prefill;
  std::vector<BenchCase> decode;
  std::optional<BenchMemory> memory;
};

std::string bench_table(const BenchResults& results);
std::string bench_json(const BenchResults& results);

}  // namespace replisome::cli
