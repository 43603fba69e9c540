#include "tests/cuda/executor/nccl_meeting.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <random>
#include <thread>

namespace replisome::executor {

struct Meeting::Seat {
  std::atomic<bool> taken;
  std::atomic<int64_t> given;
  Message messages[2];  // in turn: nobody gives a third before everybody has read the first
};

namespace {

/// What an id holds.
struct MeetingAddress {
  pid_t process;
  int file;
  uint32_t token;  // tells the file from a later one with its number

  std::string name() const { return fmt::format("nccl-{:08x}", token); }
};

}  // namespace

ncclUniqueId make_meeting() {
  MeetingAddress address{getpid(), -1, std::random_device()()};
  address.file = memfd_create(address.name().c_str(), MFD_CLOEXEC);
  if (address.file < 0) throw std::system_error(errno, std::generic_category(), "memfd_create");
  ncclUniqueId id{};
  std::memcpy(id.internal, &address, sizeof(address));
  return id;
}

Meeting::Meeting(const ncclUniqueId& id, int rank, int ranks) : rank_(rank), ranks_(ranks) {
  MeetingAddress address{};
  std::memcpy(&address, id.internal, sizeof(address));
  const std::string path = fmt::format("/proc/{}/fd/{}", address.process, address.file);
  std::error_code missing;
  if (!std::filesystem::read_symlink(path, missing).native().starts_with("/memfd:" + address.name())) {
    throw std::runtime_error("the id is not from ncclGetUniqueId, or its maker has left");
  }
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  const size_t bytes = kSeats * sizeof(Seat);
  void* pages =
      ftruncate(file, bytes) == 0 ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  close(file);
  if (pages == MAP_FAILED) throw std::runtime_error("the ranks' memory cannot be mapped");
  seats_ = static_cast<Seat*>(pages);
  if (seats_[rank].taken.exchange(true)) {
    munmap(pages, bytes);
    throw std::runtime_error(fmt::format("rank {} has joined already", rank));
  }
  if (address.process == getpid()) own_file_ = address.file;
}

Meeting::~Meeting() {
  munmap(seats_, kSeats * sizeof(Seat));
  if (own_file_ >= 0) close(own_file_);
}

std::vector<const Meeting::Message*> Meeting::exchange(const std::string& subject, std::span<const std::byte> bytes,
                                                       const std::atomic<bool>& stop) {
  if (stop) return {};
  const int64_t turn = seats_[rank_].given;
  Message& mine = seats_[rank_].messages[turn % 2];
  *fmt::format_to_n(mine.subject, sizeof(mine.subject) - 1, "{}", subject).out = '\0';
  std::copy(bytes.begin(), bytes.end(), mine.bytes);
  ++seats_[rank_].given;

  std::vector<const Message*> all;
  for (const Seat& seat : std::span(seats_, ranks_)) {
    while (seat.given <= turn) {
      if (stop) return {};
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    all.push_back(&seat.messages[turn % 2]);
  }
  return all;
}

bool Meeting::is_awaited() const {
  return std::any_of(seats_, seats_ + ranks_, [&](const Seat& seat) { return seat.given > seats_[rank_].given; });
}

}  // namespace replisome::executor
