#include <algorithm>
#include <numeric>

#include "kernels/check/attention_case.h"
#include "kernels/check/commit_case.h"
#include "kernels/check/draft_case.h"
#include "tests/kernels/on_each_isa.h"

namespace replisome::kernels::check {
namespace {

class Drafts : public testing::OnEachIsa {};

TEST_P(Drafts, HyenaChecksAndCommitsEveryCountAsDecodingWould) {
  CommitCase inputs{.prompts = {1, 100}};
  for (int window = 2; window <= kWidestWindow; ++window) {
    for (int kept = 1; kept <= window; ++kept) {
      if (window == kWidestWindow || kept == 1 || kept == window) {
        inputs.steps.push_back({window, {{kept % 2, kept, window - kept}, {1 - kept % 2, 1, kept / 2}}});
      }
    }
  }
  const auto backend = make_backend(ElementType::kBf16);
  EXPECT_EQ(worst_error(inputs(*backend), inputs.by_decoding(*backend)), 0);
}

TEST_P(Drafts, ACommitReachesEveryStripOfEveryLayer) {
  const CommitCase inputs{.layers = {kModalFilter, kShortFilter, kShortFilter, kMediumFilter},
                          .width = 3 * kStripChannels,
                          .prompts = {3, 9, 1},
                          .steps = {{5, {{2, 4, 1}, {0, 1, 3}}}, {3, {{0, 3, 0}, {1, 2, 1}, {2, 1, 0}}}}};
  EXPECT_EQ(worst_error(inputs(*make_backend(ElementType::kBf16, 3)),
                        inputs.by_decoding(*make_backend(ElementType::kBf16, 1))),
            0);
}

TEST_P(Drafts, AttentionChecksAsDecodingWould) {
  for (const bool fp8_pages : {false, true}) {
    for (const AttentionShape& shape : {AttentionShape{2, 2, 128}, AttentionShape{4, 1, 64}}) {
      // One sequence alone is shared among the threads, and its drafts cross into a new segment.
      const AttentionCase inputs{.shape = shape,
                                 .sequences = {{505, {16, 2}}, {60, {0, 7}}, {1, {0, 1}}},
                                 .fp8_pages = fp8_pages,
                                 .window = kWidestWindow};
      EXPECT_EQ(worst_error(inputs(*make_backend(ElementType::kBf16, 3)),
                            inputs.by_decoding(*make_backend(ElementType::kBf16, 1))),
                0);
    }
  }
}

TEST_P(Drafts, StoringAloneLeavesThePagesThatAttendingDoes) {
  const auto backend = make_backend(ElementType::kBf16);
  AttentionCase inputs{.shape = {4, 2, 64}, .sequences = {{60, {7, 1}}, {0, {3, 1}}}};
  Results expected = inputs(*backend);
  ASSERT_EQ(expected.erase("output 0") + expected.erase("output 1"), 2);
  inputs.store_only = true;
  EXPECT_EQ(worst_error(inputs(*backend), expected), 0);
}

TEST_P(Drafts, RelaxingTakesLikelyDraftsAlone) {
  for (const int vocabulary : {20, 512, 4201}) {
    const RelaxCase inputs = varied_relax_case(vocabulary, 24, vocabulary);
    const std::vector<Sample> actual = relaxed_samples(inputs, *make_backend(ElementType::kBf16));
    int taken = 0;
    for (size_t row = 0; row < actual.size(); ++row) {
      const int32_t draft = inputs.drafts[row];
      Sample expected = inputs.samples[row];
      if (draft != kNoToken && expected.token != kNoToken && expected.token != draft) {
        const float* logits = &inputs.logits[row * vocabulary];
        std::vector<int32_t> ids(vocabulary);
        std::iota(ids.begin(), ids.end(), 0);
        std::ranges::stable_sort(ids, std::greater(), [&](int32_t id) { return logits[id]; });
        double total = 0;
        for (const int32_t id : ids) total += std::exp(double{logits[id]});
        const auto probability = [&](int32_t id) { return std::exp(double{logits[id]}) / total; };
        if (std::ranges::find(ids, draft) - ids.begin() < inputs.top_k &&
            probability(ids[0]) - probability(draft) <= inputs.delta) {
          expected = {draft, static_cast<float>(std::log(probability(draft)))};
          ++taken;
        }
      }
      EXPECT_EQ(actual[row].token, expected.token) << row;
      EXPECT_NEAR(actual[row].logprob, expected.logprob, 2e-6) << row;
    }
    EXPECT_EQ(taken, 6);  // three on flat logits, and three of the first pair on peaked ones
  }
}

INSTANTIATE_ON_EACH_ISA(Drafts);

std::unique_ptr<Backend> any_cpu() { return cpu::make_cpu_backend({.isa = cpu::supported_isas().front()}); }

std::vector<int32_t> fields_of(const std::vector<Span>& spans) {
  std::vector<int32_t> fields;
  for (const Span& span : spans) {
    fields.insert(fields.end(), {span.first_row, span.rows, span.position, span.slot, span.first_page});
  }
  return fields;
}

/// All drafts right; the second wrong and the third right by chance; no draft; no sample.
SampledStep four_sequences() {
  SampledStep step{.spans = {{0, 3, 10, 4, 0}, {3, 4, 20, 2, 1}, {7, 1, 30, 1, 2}, {8, 2, 40, 3, 3}},
                   .drafts = {5, 6, kNoToken, 7, 8, 9, kNoToken, kNoToken, 3, kNoToken},
                   .samples = {{5}, {6}, {1}, {7}, {2}, {9}, {4}, {8}, {kNoToken}, {6}}};
  for (const int32_t position : {11, 12, 13, 21, 22, 23, 24, 31, 41, 42}) {
    step.sampling.push_back({.seed = static_cast<uint64_t>(position / 10), .position = position});
  }
  return step;
}

TEST(DraftOperations, AcceptingCutsAfterTheFirstSampleThatIsNotItsDraft) {
  EXPECT_EQ(fields_of(kept_spans(four_sequences(), *any_cpu())),
            fields_of({{0, 3, 10, 4, 0}, {3, 2, 20, 2, 1}, {7, 1, 30, 1, 2}, {8, 1, 40, 3, 3}}));
}

TEST(DraftOperations, AHeadGoesOnFromTheLastKeptRow) {
  const auto backend = any_cpu();
  const SampledStep step = four_sequences();
  const std::vector<Span> kept = kept_spans(step, *backend);
  const HeadBatch first = head_batch(step, kept, 0, {}, *backend);
  EXPECT_EQ(fields_of(first.spans),
            fields_of({{0, 1, 12, 4, 0}, {1, 1, 21, 2, 1}, {2, 1, 30, 1, 2}, {3, 1, 40, 3, 3}}));
  EXPECT_EQ(first.tokens, (std::vector{1, 2, 8, 0}));
  EXPECT_EQ(first.last_rows, (std::vector{2, 4, 7, 8}));
  EXPECT_EQ(first.sampling[1].seed, 2);
  EXPECT_EQ(first.sampling[1].position, 23);

  const HeadBatch third = head_batch(step, kept, 2, {{50}, {kNoToken}, {52}, {53}}, *backend);
  EXPECT_EQ(third.tokens, (std::vector{50, 0, 52, 53}));
  EXPECT_EQ(third.spans[1].position, 23);
  EXPECT_EQ(third.sampling[1].position, 25);
}

TEST(DraftOperations, SpreadingLeavesTheOtherIds) {
  const std::vector<float> input{1, 2, 99, 3, 4, 99};
  const std::vector<int32_t> ids{3, 0};
  std::vector<float> output(8, -1);
  any_cpu()->spread({input.data(), ids.data(), output.data(), 2, 2, 3, 4});
  EXPECT_EQ(output, (std::vector<float>{2, -1, -1, 1, 4, -1, -1, 3}));
}

TEST(DraftOperations, ThePortableKernelsPassTheChecks) {
  const auto portable = cpu::make_cpu_backend({.isa = &cpu::kPortable});
  for (const Check& check : draft_checks()) EXPECT_LE(error_of(check, *portable), check.tolerance) << check.name;
}

}  // namespace
}  // namespace replisome::kernels::check
