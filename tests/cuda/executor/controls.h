#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

// What a test may ask of the host executor. A test that starts a program gives the settings as environment variables,
// REPLISOME_EXECUTOR_ and the name in each comment.
namespace replisome::executor {

enum class Trouble {
  kNone,
  kNoDriver,       // no-driver
  kOldDriver,      // old-driver: it supports CUDA 12.4
  kNoDevice,       // no-device
  kBusy,           // busy: another process has the GPU in exclusive mode
  kNoKernelImage,  // no-kernel-image
};

enum class StreamOrder {
  kLazy,   // lazy: work runs only when the host waits for it, so a missing wait reads stale data
  kEager,  // eager: as soon as it is queued
  kMixed,  // mixed: at each call, seeded amounts of each stream's work run
};

/// A __syncthreads() in the source.
struct BarrierSite {
  std::string file;
  int line = 0;
  auto operator<=>(const BarrierSite&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 sees a 0
};

struct Settings {
  int capability = 90;                    // CAPABILITY
  int multiprocessors = 4;                // MULTIPROCESSORS
  size_t memory_bytes = size_t{8} << 30;  // MEMORY_MIB
  std::optional<size_t> free_bytes;       // FREE_MIB: before this process allocates; else all of the memory
  Trouble trouble = Trouble::kNone;       // TROUBLE
  uint64_t seed = 1;                      // SEED: orders blocks, warps, lanes and streams, and gives events their times
  StreamOrder order = StreamOrder::kLazy;  // ORDER
  int64_t fault_at_launch = 0;             // FAULT_AT_LAUNCH: as fail_at_launch(), if not 0
  std::string fault_file;                  // FAULT_FILE: the device fails at the first launch or wait after it appears
  std::optional<BarrierSite> skipped_barrier;
  int nccl_version = 22809;
  bool garbles_collectives = false;  // the last value of each one's result is wrong
};

/// The defaults, but for what the environment sets. The executor starts with these.
Settings settings_from_environment();

/// The GPUs that this process sees, by their numbers on the machine. There is one, unless REPLISOME_EXECUTOR_DEVICES
/// gives a count, from which CUDA_VISIBLE_DEVICES then picks. Both are read at each call. Only the first can be used.
std::vector<int> visible_devices();

/// Finishes queued work, clears any fault and the counters, and takes the settings. Memory and handles stay valid.
void reset(const Settings& settings = settings_from_environment());

/// For one test: the environment's settings return at the end of the scope.
struct Pretend {
  explicit Pretend(const Settings& settings) { reset(settings); }
  Pretend(const Pretend&) = delete;
  ~Pretend() { reset(); }
};

/// Every later call fails, as after a kernel's fault, and queued work is dropped.
void fail_now();
/// The same when the nth launch from now runs, 1 being the next. Kernels, library calls and graphs each count once.
void fail_at_launch(int64_t nth);
/// While it is down, NCCL's communicators report a remote error. Their waits go on until they are aborted.
void set_link_down(bool down);

struct CopiedBytes {
  size_t to_device = 0;
  size_t to_host = 0;
  size_t within_device = 0;
};

/// A call that makes the host wait, whether or not the work was done already.
struct HostWait {
  int stream = 0;  // -1 for all of them, as in cudaFree
  /// What that stream held behind the awaited event, and so keeps the GPU busy while the host reads.
  int64_t launches_behind = 0;
  int64_t graph_launches_behind = 0;
};

/// Since the last reset, and counted when the host asks, not when the work runs. Streams are numbered from 1 in the
/// order of their creation since then, so a back end's queue comes first; the legacy stream is 0.
struct Counters {
  int64_t launches = 0;  // of kernels and library calls, outside graphs
  int64_t graph_launches = 0;
  int64_t captures = 0;
  int64_t all_reduces = 0;  // these two are counted when they run, in graphs too
  int64_t all_gathers = 0;
  int64_t allocations = 0;
  int64_t pinned_allocations = 0;
  std::vector<HostWait> host_waits;
  std::map<int, CopiedBytes> copied;    // by stream
  std::vector<std::string> violations;  // broken contracts and faults, as said on standard error
};

Counters counters();
void reset_counters();

/// The block barriers that kernels have passed since the last reset.
std::set<BarrierSite> barriers_reached();

/// Whether host code that touches device memory crashes, which needs the processor's protection keys.
bool guards_device_memory();

}  // namespace replisome::executor
