#include <nccl.h>

#include <future>
#include <thread>

#include "kernels/bf16.h"
#include "tests/cuda/executor/other_ranks.h"
#include "tests/cuda/executor/self_test/support.h"

namespace replisome::executor::self_test {
namespace {

class NcclStandIn : public OnExecutor {
 protected:
  static constexpr size_t kPartWords = 20000;  // more than one message
  static constexpr size_t kPoolBytes = 4 * kPartWords * 4;

  NcclStandIn() { ncclGetUniqueId(&id); }
  ~NcclStandIn() override {
    if (comm != nullptr) ncclCommAbort(comm);
    if (pool != nullptr) ncclMemFree(pool);
  }

  ncclResult_t settle(ncclResult_t status) {
    while (status == ncclInProgress) {
      std::this_thread::yield();
      ncclCommGetAsyncError(comm, &status);
    }
    return status;
  }

  ncclResult_t start(int rank, int ranks) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    return ncclCommInitRankConfig(&comm, ranks, id, rank, &config);
  }

  void join(int rank, int ranks) {
    ASSERT_EQ(settle(start(rank, ranks)), ncclSuccess);
    ncclMemAlloc(&pool, kPoolBytes);
    void* handle = nullptr;
    ASSERT_EQ(ncclCommRegister(comm, pool, kPoolBytes, &handle), ncclSuccess);
  }

  /// The test's process is rank 0.
  void on_ranks(int ranks, const std::function<void(int)>& body) {
    const auto whole = [&](int rank) {
      join(rank, ranks);
      body(rank);
    };
    const OtherRanks others(ranks, whole);
    whole(0);
  }

  uint32_t* part() const { return static_cast<uint32_t*>(pool); }
  uint32_t* results() const { return part() + kPartWords; }
  void give(const Words& words) { copy(part(), pinned(words).data(), words.size()); }

  ncclResult_t gather(size_t count, ncclDataType_t type = ncclUint8) {
    return settle(ncclAllGather(part(), results(), count, type, comm, stream()));
  }
  ncclResult_t reduce(size_t count) {
    return settle(ncclAllReduce(part(), results(), count, ncclBfloat16, ncclSum, comm, stream()));
  }

  using Graph = cuda::Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
  Graph record_a_gather(size_t bytes) {
    cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal);
    EXPECT_EQ(gather(bytes), ncclSuccess);
    cudaGraph_t graph = nullptr;
    cudaStreamEndCapture(stream(), &graph);
    cudaGraphExec_t executable = nullptr;
    cudaGraphInstantiate(&executable, graph);
    cudaGraphDestroy(graph);
    return Graph(executable);
  }

  static void expect_reported(const std::string& words) {
    EXPECT_THAT(counters().violations, testing::Contains(testing::HasSubstr(words)));
  }

  void expect_a_disagreement(const std::function<void(int)>& calls, const std::string& words) {
    on_ranks(2, [&](int rank) {
      calls(rank);
      EXPECT_EQ(finish(), cudaErrorLaunchFailure);
      expect_reported(words);
    });
  }

  ncclUniqueId id{};
  ncclComm_t comm = nullptr;
  void* pool = nullptr;
};

TEST_F(NcclStandIn, GathersBetweenProcessesInTheStreamsOrder) {
  on_ranks(3, [&](int rank) {
    give(Words(kPartWords, 10 + rank));
    gather(kPartWords * 4);
    give(Words(kPartWords, 99));
    Words expected;
    for (const uint32_t word : {10, 11, 12}) expected.insert(expected.end(), kPartWords, word);
    EXPECT_TRUE(read(results(), 3 * kPartWords) == expected);
  });
}

TEST_F(NcclStandIn, TheOrderOfASumDependsOnThePlace) {
  const auto twice = [](float value) { return 0x10001U * static_cast<uint32_t>(kernels::to_bf16(value)); };
  on_ranks(3, [&](int rank) {
    give(Words(3, twice(rank == 0 ? 256 : 1)));  // in bf16, 256 + 1 is 256
    reduce(6);
    EXPECT_EQ(read(results(), 3), (Words{twice(256), twice(258), twice(256)}));
  });
}

TEST_F(NcclStandIn, AGraphKeepsTheArgumentsAndTakesNewValues) {
  on_ranks(2, [&](int rank) {
    const Graph graph = record_a_gather(4);
    EXPECT_EQ(read(results(), 1), Words{kPoisonWord});
    for (const uint32_t base : {10, 20}) {
      give({base + rank});
      cudaGraphLaunch(graph.get(), stream());
      EXPECT_EQ(read(results(), 3), (Words{base, base + 1, kPoisonWord}));
    }
  });
}

TEST_F(NcclStandIn, ARankThatNeverWaitsForItsStreamStillTakesPart) {
  OtherRanks others(2, [&](int rank) {
    join(rank, 2);
    give({7});
    gather(4);
    pause();
  });
  join(0, 2);
  give({6});
  gather(4);
  EXPECT_EQ(read(results(), 2), (Words{6, 7}));
  others.kill_all();
}

TEST_F(NcclStandIn, RanksAgreeOnTheKind) {
  expect_a_disagreement([&](int rank) { rank == 0 ? reduce(8) : gather(8, ncclBfloat16); },
                        "rank 0 is at call 1, an all-reduce of 8 bf16, and rank 1 at call 1, an all-gather of 8 bf16");
}

TEST_F(NcclStandIn, RanksAgreeOnTheType) {
  expect_a_disagreement([&](int rank) { gather(8, rank == 0 ? ncclUint8 : ncclBfloat16); }, "of 8 bytes, and rank 1");
}

TEST_F(NcclStandIn, RanksAgreeOnTheCount) {
  expect_a_disagreement([&](int rank) { reduce(8 + rank); }, "rank 1 at call 1, an all-reduce of 9");
}

TEST_F(NcclStandIn, RanksAgreeOnTheOrder) {
  const auto crossed = [&](int rank) {
    const Graph graphs[] = {record_a_gather(4), record_a_gather(4)};
    cudaGraphLaunch(graphs[rank].get(), stream());
  };
  expect_a_disagreement(crossed, "and rank 1 at call 2");
}

TEST_F(NcclStandIn, AllRanksCaptureOrNone) {
  const auto only_the_first = [&](int rank) {
    if (rank == 0) cudaGraphLaunch(record_a_gather(4).get(), stream());
    if (rank == 1) gather(4);
  };
  expect_a_disagreement(only_the_first, "4 bytes in a graph, and rank 1");
}

TEST_F(NcclStandIn, RanksCannotShareAGpu) {
  const auto on_the_second_gpu = [&](int rank) {
    const ScopedVariable visible("CUDA_VISIBLE_DEVICES", "1,0");
    EXPECT_EQ(settle(start(rank, 2)), ncclInvalidUsage);
    expect_reported("ranks 0 and 1 share a GPU");
  };
  const OtherRanks others(2, on_the_second_gpu);
  on_the_second_gpu(0);
}

TEST_F(NcclStandIn, ACallIsInProgressUntilAPollSaysOtherwise) {
  ASSERT_EQ(start(0, 1), ncclInProgress);
  void* handle = nullptr;
  ncclMemAlloc(&pool, kPoolBytes);
  EXPECT_EQ(ncclCommRegister(comm, pool, kPoolBytes, &handle), ncclInvalidArgument);
  ASSERT_EQ(settle(ncclInProgress), ncclSuccess);
  ASSERT_EQ(ncclCommRegister(comm, pool, kPoolBytes, &handle), ncclSuccess);

  give({5});
  ASSERT_EQ(ncclAllGather(part(), results(), 4, ncclUint8, comm, stream()), ncclInProgress);
  EXPECT_EQ(read(results(), 1), Words{kPoisonWord}) << "it is not in the stream yet";
  EXPECT_EQ(gather(4), ncclInvalidArgument);
  expect_reported("ncclAllGather: the last call is still in progress");
  ASSERT_EQ(settle(ncclInProgress), ncclSuccess);
  EXPECT_EQ(read(results(), 1), Words{5});
}

TEST_F(NcclStandIn, BuffersAreRegisteredAndInBounds) {
  join(0, 1);
  uint32_t* plain = room(4);
  void* handle = nullptr;
  EXPECT_EQ(ncclCommRegister(comm, plain, 16, &handle), ncclInvalidArgument);
  EXPECT_EQ(ncclAllGather(plain, results(), 4, ncclUint8, comm, stream()), ncclInvalidArgument);
  EXPECT_EQ(ncclAllGather(part(), part() + 1, 8, ncclUint8, comm, stream()), ncclInvalidArgument);
  uint32_t* last = part() + kPoolBytes / 4 - 1;
  EXPECT_EQ(ncclAllGather(part(), last, 5, ncclUint8, comm, stream()), ncclInvalidArgument);
  EXPECT_EQ(settle(ncclAllGather(part(), last, 4, ncclUint8, comm, stream())), ncclSuccess);
  EXPECT_EQ(ncclMemFree(pool), ncclInvalidUsage);
  EXPECT_EQ(counters().violations.size(), 5);
}

TEST_F(NcclStandIn, OnlyAnAbortEndsTheWaitForAKilledRankAndNothingIsLeft) {
  OtherRanks others(2, [&](int rank) {
    join(rank, 2);
    pause();
  });
  join(0, 2);
  others.kill_all();
  cudaMemsetAsync(pool, 0, kPoolBytes, stream());
  gather(4);
  auto finished = std::async(std::launch::async, [&] { return finish(); });
  EXPECT_EQ(finished.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  EXPECT_EQ(ncclCommAbort(comm), ncclSuccess);
  EXPECT_EQ(finished.get(), cudaSuccess);
  EXPECT_EQ(read(results(), 2), Words(2, kPoisonWord));

  ncclResult_t state = ncclSuccess;
  EXPECT_EQ(ncclCommGetAsyncError(std::exchange(comm, nullptr), &state), ncclInvalidArgument);
  EXPECT_EQ(start(1, 2), ncclInvalidUsage);
  expect_reported("its maker has left");
}

TEST_F(NcclStandIn, AnAbortEndsAStartThatNobodyJoins) {
  ncclResult_t state = start(0, 2);
  ncclCommGetAsyncError(comm, &state);
  EXPECT_EQ(state, ncclInProgress);
  EXPECT_EQ(ncclCommAbort(std::exchange(comm, nullptr)), ncclSuccess);
}

TEST_F(NcclStandIn, AnAbortReturnsOnlyWhenTheGraphsAreGone) {
  join(0, 1);
  Graph graph = record_a_gather(4);
  auto aborted = std::async(std::launch::async, ncclCommAbort, std::exchange(comm, nullptr));
  EXPECT_EQ(aborted.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  graph.reset();
  EXPECT_EQ(aborted.get(), ncclSuccess);
}

TEST(ExecutorDevices, AreThoseThatCudaVisibleDevicesLeaves) {
  const auto left_by = [](const char* devices, const char* list) {
    const ScopedVariable count("REPLISOME_EXECUTOR_DEVICES", devices);
    const ScopedVariable visible("CUDA_VISIBLE_DEVICES", list);
    int reported = 0;
    EXPECT_EQ(cudaGetDeviceCount(&reported), visible_devices().empty() ? cudaErrorNoDevice : cudaSuccess);
    EXPECT_EQ(reported, visible_devices().size());
    return visible_devices();
  };
  using Numbers = std::vector<int>;
  EXPECT_EQ(left_by(nullptr, nullptr), Numbers{0});
  EXPECT_EQ(left_by("3", nullptr), (Numbers{0, 1, 2}));
  EXPECT_EQ(left_by("3", "2,0"), (Numbers{2, 0}));
  EXPECT_EQ(left_by("3", "1,3,0"), Numbers{1});
  EXPECT_EQ(left_by("3", "1,1"), Numbers{});
  EXPECT_EQ(left_by("3", ""), Numbers{});
}

}  // namespace
}  // namespace replisome::executor::self_test
