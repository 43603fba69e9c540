#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace replisome::kernels::cpu {

/// One process's side of a barrier in shared memory. What each wrote before it arrived, all see once they have passed.
class ProcessBarrier {
 public:
  /// All zeros at first.
  struct alignas(64) Shared {
    std::atomic<uint32_t> arrivals;  // of all rounds together; it wraps
    std::atomic<uint32_t> sleepers;
  };

  /// `given_up` may be empty.
  ProcessBarrier(Shared& shared, int processes, std::function<bool()> given_up);

  /// False if the wait was given up, after which the barrier is of no use.
  [[nodiscard]] bool arrive_and_wait();

 private:
  bool complete(uint32_t arrivals) const { return static_cast<int32_t>(arrivals - target_) >= 0; }
  bool wait_awake() const;
  bool wait_asleep();

  Shared& shared_;
  uint32_t processes_;
  bool crowded_;  // there are more processes than cores
  std::function<bool()> given_up_;
  uint32_t target_ = 0;  // the arrivals that end this round
};

}  // namespace replisome::kernels::cpu
