#pragma once

#include <nccl.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

// The memory through which the processes of a pretended communicator talk. It has no name in any folder, so it goes
// with the last of them, however they end.
namespace replisome::executor {

/// Makes one. Its id serves while this process has not left it.
ncclUniqueId make_meeting();

class Meeting {
 public:
  static constexpr int kSeats = 64;
  static constexpr size_t kMessageBytes = size_t{1} << 16;

  struct Message {
    char subject[128];
    std::byte bytes[kMessageBytes];
  };

  /// Throws if there is no such meeting, or the seat is taken.
  Meeting(const ncclUniqueId& id, int rank, int ranks);
  Meeting(const Meeting&) = delete;
  ~Meeting();

  /// Gives this rank's next message, and waits for everyone's. They are valid until the next exchange. There are none
  /// if `stop` came first.
  std::vector<const Message*> exchange(const std::string& subject, std::span<const std::byte> bytes,
                                       const std::atomic<bool>& stop);

  /// Whether another rank waits for this one.
  bool is_awaited() const;

 private:
  struct Seat;

  int rank_;
  int ranks_;
  int own_file_ = -1;
  Seat* seats_ = nullptr;
};

}  // namespace replisome::executor
