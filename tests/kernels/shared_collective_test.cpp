#include "kernels/cpu/shared_collective.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "kernels/cpu/shared_memory.h"
#include "tests/support/numbers.h"

namespace replisome::kernels::cpu {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr size_t kPartFloats = 3000;  // not whole pages

/// Runs `life` in a process for each rank. Returns what each threw, or "done".
std::vector<std::string> run_as_ranks(int ranks, const std::function<void(CollectiveOptions&)>& life) {
  struct Board {
    std::atomic<bool> placed;
    char place[100];
    char outcomes[kMostRanks][300];
  };
  const SharedMemory memory(sizeof(Board));
  Board& board = *reinterpret_cast<Board*>(memory.data());
  std::vector<pid_t> children;
  for (int rank = 0; rank < ranks; ++rank) {
    children.push_back(fork());
    if (children.back() != 0) continue;
    alarm(120);  // ends a rank that hangs
    CollectiveOptions options{.rank = rank, .ranks = ranks, .part_bytes = kPartFloats * sizeof(float)};
    options.share = [&](std::string& place) {
      if (rank == 0) {
        place.copy(board.place, sizeof(board.place) - 1);
        board.placed = true;
      }
      while (!board.placed) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      place = board.place;
    };
    std::string outcome = "done";
    try {
      life(options);
    } catch (const std::exception& error) {
      outcome = error.what();
    }
    outcome.copy(board.outcomes[rank], sizeof(board.outcomes[rank]) - 1);
    _exit(0);
  }
  std::vector<std::string> outcomes;
  for (int rank = 0; rank < ranks; ++rank) {
    if (children[rank] > 0) waitpid(children[rank], nullptr, 0);
    outcomes.emplace_back(board.outcomes[rank]);
  }
  return outcomes;
}

std::function<bool()> true_when_asked(int times) {
  return [times]() mutable { return --times <= 0; };
}

/// Throws what `exchange` throws, provided that the collective then reports it and refuses to go on.
void fail_for_good(Collective& collective, const std::function<void()>& exchange) {
  if (!collective.failure().empty()) return;
  try {
    exchange();
  } catch (const std::exception& error) {
    if (collective.failure() == error.what()) collective.all_gather(0);
  }
}

void exchange_and_check(const CollectiveOptions& options, int exchanges) {
  const auto collective = open_shared_collective(options);
  testing::Random common(options.ranks);
  testing::Random own(100 + options.rank);
  const auto dawdle = [&] {
    const int draw = own.between(0, 999);
    if (draw < 20) std::this_thread::sleep_for(std::chrono::microseconds(draw < 2 ? 5000 : 10 * draw));
  };
  const auto word = [](size_t exchange, int rank, size_t i) {
    return static_cast<uint32_t>((exchange * kMostRanks + rank) * kPartFloats + i);
  };
  Parts last;
  size_t last_count = 0;
  for (int exchange = 0; exchange < exchanges; ++exchange) {
    const size_t count = common.between(0, 9) == 0 ? kPartFloats : common.between(0, 200);
    dawdle();
    auto* const part = static_cast<uint32_t*>(collective->part());
    if (reinterpret_cast<uintptr_t>(part) % 64 != 0) throw std::runtime_error("a part is not aligned");
    for (size_t i = 0; i < count; ++i) part[i] = word(exchange, options.rank, i);
    dawdle();
    // As late as is allowed: other ranks may already wait at the next exchange.
    for (int rank = 0; rank < last.count; ++rank) {
      const auto* words = reinterpret_cast<const uint32_t*>(last.first + rank * last.stride_bytes);
      for (size_t i = 0; i < last_count; ++i) {
        if (words[i] != word(exchange - 1, rank, i)) throw std::runtime_error("wrong at " + std::to_string(exchange));
      }
    }
    last = common.between(0, 1) == 0 ? collective->all_reduce(count) : collective->all_gather(count * sizeof(float));
    last_count = count;
    if (last.count != options.ranks) throw std::runtime_error("parts are missing");
  }
}

TEST(SharedCollective, EveryRankSeesEveryPartOfEveryExchange) {
  for (const int ranks : {1, 2, 3, 4}) {
    EXPECT_THAT(run_as_ranks(ranks, [](const CollectiveOptions& options) { exchange_and_check(options, 2000); }),
                Each("done"))
        << ranks;
  }
}

TEST(SharedCollective, TheOpeningIsGivenUpIfARankNeverComes) {
  const auto outcomes = run_as_ranks(2, [](CollectiveOptions& options) {
    options.given_up = true_when_asked(3);
    if (options.rank == 0) open_shared_collective(options);
  });
  EXPECT_THAT(outcomes, ElementsAre(HasSubstr("rank 0 gave up waiting for the other ranks at an opening"), "done"));
}

TEST(SharedCollective, AnExchangeIsGivenUpIfARankHasLeft) {
  const auto outcomes = run_as_ranks(3, [](CollectiveOptions& options) {
    std::function<bool()> given_up = [] { return false; };
    options.given_up = [&] { return given_up(); };
    const auto collective = open_shared_collective(options);
    collective->all_reduce(16);
    given_up = true_when_asked(3);
    if (options.rank != 1) fail_for_good(*collective, [&] { collective->all_gather(32); });
  });
  const auto gave_up = HasSubstr("gave up waiting for the other ranks at an all-gather of 32 bytes");
  EXPECT_THAT(outcomes, ElementsAre(gave_up, "done", gave_up));
}

std::vector<std::string> outcomes_of_exchange(const std::function<void(Collective&, int rank)>& exchange) {
  return run_as_ranks(3, [&](const CollectiveOptions& options) {
    const auto collective = open_shared_collective(options);
    collective->all_reduce(16);
    fail_for_good(*collective, [&] { exchange(*collective, options.rank); });
  });
}

TEST(SharedCollective, AllRanksFailIfTheirExchangesDiffer) {
  EXPECT_THAT(outcomes_of_exchange([](Collective& link, int rank) { link.all_reduce(rank == 2 ? 32 : 16); }),
              Each(HasSubstr("rank 0 is at an all-reduce of 64 bytes, and rank 2 at an all-reduce of 128 bytes")));
  EXPECT_THAT(
      outcomes_of_exchange([](Collective& link, int rank) { rank == 0 ? link.all_gather(64) : link.all_reduce(16); }),
      Each(HasSubstr("rank 0 is at an all-gather of 64 bytes, and rank 1 at an all-reduce of 64 bytes")));
}

TEST(SharedCollective, AllRanksFailIfAnExchangeExceedsAPart) {
  EXPECT_THAT(outcomes_of_exchange([](Collective& link, int /*rank*/) { link.all_reduce(kPartFloats + 1); }),
              Each("an all-reduce of 12004 bytes exceeds the 12000 of a part"));
}

TEST(SharedCollective, RanksMustOpenItAlike) {
  const auto outcomes = run_as_ranks(2, [](CollectiveOptions& options) {
    options.part_bytes += options.rank;
    open_shared_collective(options);
  });
  EXPECT_THAT(outcomes, Each(HasSubstr("an opening of 12000 bytes, and rank 1 at an opening of 12001 bytes")));
  for (const auto& [rank, ranks] : {std::pair{-1, 2}, {2, 2}, {0, kMostRanks + 1}}) {
    EXPECT_THROW(open_shared_collective({.rank = rank, .ranks = ranks}), std::invalid_argument);
  }
}

TEST(SharedMemory, IsFoundOnlyAtItsOwnSizeAndWhileItsMakerHoldsIt) {
  auto made = std::make_unique<SharedMemory>(100);
  const std::string place = made->place();
  made->data()[99] = std::byte{7};
  EXPECT_EQ(SharedMemory(place, 100).data()[99], std::byte{7});
  EXPECT_THAT([&] { SharedMemory(place, 200).data(); },
              ::testing::ThrowsMessage<std::runtime_error>(HasSubstr("has 100 bytes, not 200")));
  made.reset();
  EXPECT_THAT([&] { SharedMemory(place, 100).data(); },
              ::testing::ThrowsMessage<std::runtime_error>(HasSubstr("cannot open 100 bytes of shared memory at")));
}

}  // namespace
}  // namespace replisome::kernels::cpu
