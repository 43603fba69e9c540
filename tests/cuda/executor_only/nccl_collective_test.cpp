#include <gmock/gmock.h>

#include <atomic>
#include <future>

#include "kernels/cuda/nccl/library.h"
#include "tests/cuda/executor/controls.h"
#include "tests/cuda/executor/other_ranks.h"
#include "tests/cuda/kernels/support.h"

namespace replisome::kernels::cuda {
namespace {

class NcclRanks : public testing::Test {
 protected:
  static constexpr size_t kCount = 64;
  static constexpr size_t kBytes = kCount * sizeof(Bf16);

  NcclRanks() { EXPECT_EQ(pipe(pipe_), 0); }
  ~NcclRanks() override {
    collective.reset();
    for (const int end : pipe_) close(end);
  }

  void open(int rank, int ranks, bool deterministic = false) {
    const auto share = [=, this](std::string& place) {
      place.resize(sizeof(ncclUniqueId));
      for (int other = 1; other < ranks && rank == 0; ++other)
        EXPECT_GT(write(pipe_[1], place.data(), place.size()), 0);
      if (rank != 0) {
        EXPECT_GT(read(pipe_[0], place.data(), place.size()), 0);
      }
    };
    collective.reset();
    backend = test_backend(deterministic);
    collective = backend->open_collective({rank, ranks, kBytes, share, [this] { return given_up.load(); },
                                           [this](const std::string& reason) { told = reason; }});
  }

  /// A step that adds up `value` over the ranks. Returns each part's last number.
  std::vector<float> reduce(float value) {
    const std::vector<Bf16> mine(kCount, to_bf16(value));
    backend->queue_upload(collective->part(), std::as_bytes(std::span(mine)));
    backend->run_step({.sequences = 1}, [&] { parts_ = collective->all_reduce(kCount); });
    std::vector<float> last;
    for (int i = 0; i < parts_.count; ++i) {
      const Download download = backend->queue_download(parts_.first + i * parts_.stride_bytes, kBytes);
      last.push_back(to_float(reinterpret_cast<const Bf16*>(download())[kCount - 1]));
    }
    return last;
  }

  /// Leaves a graph waiting for a rank that has been killed, until `remedy`.
  void expect_the_wait_to_end_by(const std::function<void()>& remedy, const std::string& cause) {
    executor::OtherRanks others(2, [&](int rank) {
      open(rank, 2);
      reduce(1);
      pause();
    });
    open(0, 2);
    EXPECT_THAT(reduce(1), testing::ElementsAre(2));
    others.kill_all();
    auto stuck = std::async(std::launch::async, [&] {
      reduce(1);
      return collective->failure();
    });
    EXPECT_EQ(stuck.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
    EXPECT_EQ(collective->failure(), "");
    remedy();
    EXPECT_THAT(stuck.get(), testing::HasSubstr(cause));
    EXPECT_THAT([&] { collective->all_gather(kBytes); }, throws<std::runtime_error>(cause));
    collective.reset();
    EXPECT_THAT(executor::counters().violations, testing::IsEmpty());
  }

  template <class Error>
  static testing::Matcher<std::function<void()>> throws(const std::string& words) {
    return testing::ThrowsMessage<Error>(testing::HasSubstr(words));
  }

  executor::Pretend fresh{{}};
  std::atomic<bool> given_up = false;
  std::string told;
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Collective> collective;

 private:
  int pipe_[2] = {};
  Parts parts_;
};

TEST_F(NcclRanks, AnAllReduceIsOneSumUnlessDeterministicAndAllocatesNothing) {
  for (const bool deterministic : {false, true}) {
    const auto on_a_rank = [&](int rank) {
      open(rank, 3, deterministic);
      executor::reset_counters();
      for (const float base : {1.0F, 10.0F, 20.0F}) {
        const std::vector<float> parts = {base, base + 1, base + 2};
        EXPECT_EQ(reduce(base + rank), deterministic ? parts : std::vector{3 * base + 3});
      }
      const executor::Counters counters = executor::counters();
      EXPECT_EQ(counters.graph_launches, 2);
      EXPECT_EQ(counters.all_reduces, deterministic ? 0 : 3);
      EXPECT_EQ(counters.allocations, 0);
      collective.reset();
      EXPECT_THAT(executor::counters().violations, testing::IsEmpty());
    };
    const executor::OtherRanks others(3, on_a_rank);
    on_a_rank(0);
  }
}

TEST_F(NcclRanks, GivingUpEndsAGraphThatWaitsForALostRank) {
  expect_the_wait_to_end_by([&] { given_up = true; }, "given up");
}

TEST_F(NcclRanks, AnAsynchronousErrorEndsItToo) {
  expect_the_wait_to_end_by([] { executor::set_link_down(true); }, "remote error");
  EXPECT_THAT(told, testing::HasSubstr("remote error"));
}

TEST_F(NcclRanks, GivingUpEndsAnOpeningThatNobodyJoins) {
  auto opening = std::async(std::launch::async, [&] { open(0, 2); });
  EXPECT_EQ(opening.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  given_up = true;
  EXPECT_THAT([&] { opening.get(); }, throws<std::runtime_error>("given up"));
}

TEST_F(NcclRanks, OpeningFailsOnAWrongAnswer) {
  const executor::Pretend garbling({.garbles_collectives = true});
  EXPECT_THAT([&] { open(0, 1); },
              throws<std::runtime_error>("NCCL fails its check on rank 0: value 63 of an all-reduce"));
}

TEST_F(NcclRanks, OpeningFailsOnASharedGpuWithNcclsWords) {
  const auto on_a_rank = [&](int rank) {
    const executor::ScopedVariable visible("CUDA_VISIBLE_DEVICES", "0");
    EXPECT_THAT([&] { open(rank, 2); }, throws<std::runtime_error>("share a GPU"));
  };
  const executor::OtherRanks others(2, on_a_rank);
  on_a_rank(0);
}

TEST_F(NcclRanks, RefusesBadSizesWithTheNumbers) {
  open(0, 1);
  EXPECT_THAT([&] { collective->all_reduce(kCount + 16); },
              throws<std::invalid_argument>("160 bytes is over the limit of 128"));
  EXPECT_THAT([&] { collective->all_gather(kBytes + 32); }, throws<std::invalid_argument>("160 bytes"));
  EXPECT_THAT([&] { backend->open_collective({.rank = 2, .ranks = 2}); }, throws<std::invalid_argument>("rank 2 of 2"));
  EXPECT_THAT([&] { backend->open_collective({.part_bytes = size_t{5} << 30}); }, throws<GpuBusy>("need 10241 MiB"));
}

TEST_F(NcclRanks, AMissingOrOldLibraryIsNamed) {
  EXPECT_THAT([] { load_nccl("libnccl-absent.so"); }, throws<NoGpu>("needs NCCL 2.28 or later (libnccl-absent.so"));
  EXPECT_THAT([] { load_nccl("libm.so.6"); }, throws<NoGpu>("ncclGetVersion"));
  const executor::Pretend old({.nccl_version = 22707});
  EXPECT_THAT([] { load_nccl(""); }, throws<NoGpu>("22707"));
}

}  // namespace
}  // namespace replisome::kernels::cuda
