#include "kernels/cpu/thread_pool.h"

#include <gmock/gmock.h>

#include <barrier>
#include <chrono>

#include "tests/support/numbers.h"

namespace replisome::kernels::cpu {
namespace {

TEST(ThreadPool, RunsEachTaskOnceAndEachThreadAlone) {
  testing::Random random(1);
  for (const int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    std::vector<std::atomic<int>> inside(threads);
    for (int round = 0; round < 3000; ++round) {
      std::vector<int> runs(random.between(0, 40));
      pool.run(static_cast<int>(runs.size()), [&](int task, int thread) {
        runs[task] += ++inside[thread];
        --inside[thread];
      });
      ASSERT_THAT(runs, ::testing::Each(1));
    }
  }
}

TEST(ThreadPool, AllThreadsTreatSubnormalsAlikeAndTheCallerIsRestored) {
  const volatile float tiny = 1e-30F;
  ThreadPool pool(3);
  std::barrier all(3);
  std::vector<float> products(4);
  pool.run(3, [&](int task, int /*thread*/) {
    products[task] = tiny * 1e-10F;
    all.arrive_and_wait();
  });
  pool.run(1, [&](int /*task*/, int /*thread*/) { products[3] = tiny * 1e-10F; });
  EXPECT_THAT(products, ::testing::Each(products[0]));
  EXPECT_GT(tiny * 1e-10F, 0);
}

TEST(ThreadPool, WakesHelpersThatHaveGoneToSleep) {
  ThreadPool pool(3);
  for (int round = 0; round < 5; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::barrier all(3);
    std::vector<int> threads(3);
    pool.run(3, [&](int task, int thread) {
      threads[task] = thread;
      all.arrive_and_wait();
    });
    EXPECT_THAT(threads, ::testing::UnorderedElementsAre(0, 1, 2));
  }
}

}  // namespace
}  // namespace replisome::kernels::cpu
