#include "tests/cuda/kernels/support.h"

#include <cstring>
#include "tests/cuda/kernels/addends.h"

namespace replisome::kernels::cuda {
namespace {

TEST(CudaCollective, OneRankExchangesInsideAGraphWithChangingValues) {
  constexpr size_t kCount = 4096;
  constexpr size_t kBytes = kCount * sizeof(Bf16);
  for (const bool deterministic : {false, true}) {
    const auto backend = test_backend(deterministic);
    std::unique_ptr<Collective> collective;
    try {
      collective = backend->open_collective({.part_bytes = kBytes});
    } catch (const NoGpu& no_nccl) {
      GTEST_SKIP() << no_nccl.what();
    }
    const Memory input = backend->allocate(kBytes);
    const Memory output = backend->allocate(kBytes + kBytes / 2);

    int issued = 0;
    const auto step = [&] {
      ++issued;
      backend->queue_copy(collective->part(), input.get(), kBytes);
      const Parts sum = collective->all_reduce(kCount);
      backend->queue_copy(output.get(), sum.first, kBytes);
      backend->queue_copy(collective->part(), sum.first + kBytes / 2, kBytes / 2);
      backend->queue_copy(output.get() + kBytes, collective->all_gather(kBytes / 2).first, kBytes / 2);
    };
    for (int round = 0; round < 4; ++round) {
      std::vector<Bf16> values(kCount);
      for (size_t i = 0; i < kCount; ++i) values[i] = to_bf16(static_cast<float>((i + round) % 251));
      backend->queue_upload(input.get(), std::as_bytes(std::span(values)));
      backend->run_step({.sequences = 1}, step);
      const Download download = backend->queue_download(output.get(), kBytes + kBytes / 2);
      EXPECT_EQ(std::memcmp(download(), values.data(), kBytes), 0) << round;
      EXPECT_EQ(std::memcmp(download() + kBytes, &values[kCount / 2], kBytes / 2), 0) << round;
    }
    EXPECT_EQ(issued, 2) << "once as it is, and once to be recorded";
    EXPECT_EQ(collective->failure(), "");
  }
}

TEST(CudaCollective, ARanksGraphsOutlastTheGrowthOfItsScratch) {
  for (const bool split : {false, true}) {
    const auto backend = test_backend(true);
    std::unique_ptr<Collective> collective;
    try {
      if (split) collective = backend->open_collective({.part_bytes = 4096});
    } catch (const NoGpu& no_nccl) {
      GTEST_SKIP() << no_nccl.what();
    }
    const ProductWithAddends narrow(*backend, {.rows = 1, .inputs = 64}, 1);
    int issued = 0;
    const auto step = [&] {
      ++issued;
      backend->linear(narrow.op);
    };
    backend->run_step({.sequences = 1}, step);
    const ProductWithAddends wide(*backend, {.rows = 1, .inputs = 256}, 1);
    backend->linear(wide.op);
    backend->run_step({.sequences = 1}, step);
    backend->queue_download(narrow.op.sum, 1)();  // before its arrays go
    EXPECT_EQ(issued, split ? 2 : 4);
  }
}

}  // namespace
}  // namespace replisome::kernels::cuda
