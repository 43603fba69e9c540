#include <gmock/gmock.h>

#include "kernels/check/commit_case.h"
#include "kernels/check/draft_case.h"
#include "kernels/check/sampler_case.h"
#include "kernels/cpu/cpu_backend.h"
#include "tests/cuda/kernels/support.h"

namespace replisome::kernels::cuda {
namespace draft_test {
namespace {

using check::CommitCase;

void expect_the_bits_of_decoding(const CommitCase& inputs) {
  const auto backend = test_backend();
  EXPECT_EQ(check::worst_error(inputs(*backend), inputs.by_decoding(*backend)), 0);
}

TEST(CudaDrafts, PassTheStartUpChecks) {
  for (const bool deterministic : {false, true}) {
    expect_as_on_the_cpu(check::draft_checks(), *test_backend(deterministic));
  }
}

TEST(CudaDrafts, HyenaCommitsEveryCountAsDecodingWould) {
  CommitCase inputs{.prompts = {1}};
  for (int kept = 1; kept <= kWidestWindow; ++kept) {
    inputs.steps.push_back({kWidestWindow, {{0, kept, std::min(kept % 6, kWidestWindow - kept)}}});
  }
  expect_the_bits_of_decoding(inputs);
}

// The host executor's blocks then take several sequences in turn, and the last of them is padding.
TEST(CudaDrafts, HyenaChecksACrowd) {
  CommitCase inputs{.width = 2 * kStripChannels, .steps = {{.window = 6}}};
  for (int sequence = 0; sequence < 13; ++sequence) {
    inputs.prompts.push_back(1);
    inputs.steps[0].turns.push_back({sequence, 1 + sequence % 4, sequence % 3});
  }
  expect_the_bits_of_decoding(inputs);
}

TEST(CudaDrafts, ACommitTakesMoreLayersThanOneLaunchHolds) {
  CommitCase inputs{.prompts = {1}, .steps = {{3, {{0, 2, 1}}}}};
  for (int layer = 3; layer < 42; ++layer) inputs.layers.push_back(inputs.layers[layer - 3]);
  expect_the_bits_of_decoding(inputs);
}

TEST(CudaDrafts, AWindowPastTheLimitIsRefused) {
  const auto backend = test_backend();
  const Batch wide{.sequences = 1, .rows = 17, .most_pages = 1, .window = 17};
  const auto names_it = ::testing::ThrowsMessage<std::invalid_argument>(::testing::HasSubstr("window of 17"));
  EXPECT_THAT([&] { backend->hyena({.batch = wide, .width = 64}); }, names_it);
  EXPECT_THAT([&] { backend->attention({.batch = wide, .heads = 1, .kv_heads = 1, .head_size = 64}); }, names_it);
}

TEST(SlowCudaDrafts, RelaxingTakesTheLargestVocabulary) {
  const check::RelaxCase inputs = check::varied_relax_case(262144, 24, 1);
  const auto on_the_cpu = cpu::make_cpu_backend({.isa = cpu::supported_isas().front()});
  EXPECT_LE(check::worst_error(check::results_of(relaxed_samples(inputs, *test_backend())),
                               check::results_of(relaxed_samples(inputs, *on_the_cpu))),
            check::kLogprobTolerance);
}

TEST(GpuOnlyCudaDrafts, HyenaChecksAtTheWidthOfThe7b) {
  CommitCase inputs{.width = 4096, .steps = {{.window = 8}}};
  for (int sequence = 0; sequence < 33; ++sequence) {
    inputs.prompts.push_back(1 + sequence % 9);
    inputs.steps[0].turns.push_back({sequence, 1 + sequence % 6, sequence % 3});
  }
  expect_the_bits_of_decoding(inputs);
}

}  // namespace
}  // namespace draft_test
}  // namespace replisome::kernels::cuda
