// What a rank of a split model asks of the kernels: sums and joins of parts, and the shapes of its shares.
#include <gmock/gmock.h>

#include "tests/cuda/kernels/addends.h"
#include "tests/cuda/kernels/hyena_support.h"

namespace replisome::kernels::cuda {
namespace {

using check::LinearCase;

constexpr WeightFormat kEveryFormat[] = {WeightFormat::kBf16, WeightFormat::kFp8, WeightFormat::kMxfp8,
                                         WeightFormat::kNvfp4};
constexpr int kSplitRows = 20;

/// Few rows leave few algorithms to choose.
std::unique_ptr<Backend> split_backend(bool deterministic = false) {
  return make_cuda_backend({.max_rows = kSplitRows, .max_sequences = kSplitRows, .deterministic = deterministic});
}

class CudaSplit : public ::testing::TestWithParam<bool> {
 protected:
  std::unique_ptr<Backend> backend_ = split_backend(GetParam());
};

INSTANTIATE_TEST_SUITE_P(, CudaSplit, ::testing::Bool(),
                         [](const auto& mode) { return mode.param ? "Deterministic" : "Fastest"; });

TEST_P(CudaSplit, PassesTheStartUpChecks) {
  expect_as_on_the_cpu(check::split_checks(*backend_, {std::begin(kEveryFormat), std::end(kEveryFormat)}), *backend_);
}

TEST_P(CudaSplit, AddendsGiveTheBitsOfAnAddAndAProduct) {
  check::Random random(1);
  for (const WeightFormat format : kEveryFormat) {
    for (const int rows : {1, 8, 9, 17}) {
      const LinearCase shape{.rows = rows,
                             .inputs = 16 * random.between(1, rows <= 8 ? 80 : 12),
                             .destination = Destination::kFp32,
                             .format = format};
      for (const int count : {1, random.between(2, 8)}) expect_the_bits_of_two_operations(*backend_, shape, count);
    }
  }
  expect_the_bits_of_two_operations(*backend_, {.rows = 5, .gate = Gate::kSilu, .bias = true}, 1);
  expect_the_bits_of_two_operations(*backend_, {.rows = 18, .gate = Gate::kGelu}, kMostRanks);
  expect_the_bits_of_two_operations(*backend_, {.rows = 2, .inputs = 6160, .destination = Destination::kFp32}, 1);
}

TEST_P(CudaSplit, AddendsGoIntoHoppersSum) {
  for (const Summation summation : {Summation::kHopperEmulated, Summation::kHopperNative}) {
    if (summation == Summation::kHopperNative && !backend_->has_hopper_fp8()) continue;
    for (const int rows : {1, 13}) {
      for (const int count : {1, 3}) {
        expect_the_bits_of_two_operations(*backend_, {.rows = rows, .inputs = 96, .summation = summation}, count);
      }
    }
  }
}

TEST_P(CudaSplit, AReplayedStepTakesTheNewParts) {
  for (const int rows : {2, 12, 17}) {
    const auto backend = split_backend(GetParam());
    ProductWithAddends product(*backend, {.rows = rows}, 1);
    void* const joined = product.arena.activation_room(product.size);
    backend->run_step({&product, rows, rows, rows}, [&] {
      backend->linear(product.op);
      backend->join({{static_cast<const std::byte*>(product.op.sum), 0, 1}, {product.width * 2}, joined, rows});
    });
    const std::vector<float> first = product.placed.output();

    product.parts[0] = check::Random(9).normal(product.size);
    const std::vector<Bf16> next = check::narrowed(product.parts[0]);
    backend->queue_upload(const_cast<std::byte*>(product.op.addends.first), std::as_bytes(std::span(next)));
    backend->run_step({&product, rows, rows, rows}, [] {});
    EXPECT_EQ(product.arena.read_activations(joined, product.size), product.sum_on_the_host());
    const std::vector<float> replayed = product.placed.output();
    EXPECT_NE(replayed, first);
    backend->linear(product.plain_op());
    EXPECT_EQ(replayed, product.placed.output());
  }
}

TEST_P(CudaSplit, NoRowsWriteNothing) {
  for (const int count : {1, 2}) {
    ProductWithAddends product(*backend_, {}, count);
    product.op.rows = 0;
    backend_->linear(product.op);
    backend_->add(product.add_op());
    backend_->join({product.op.addends, {32, 32}, product.op.sum, 0});
    EXPECT_THAT(product.sum(), ::testing::Each(::testing::IsNan()));
    EXPECT_THAT(product.placed.output(), ::testing::Each(::testing::IsNan()));
  }
}

TEST_P(CudaSplit, ProductsTakeTheShapesOfShares) {
  std::vector<check::Check> checks;
  for (const int rows : {2, 17}) {
    // Seven strips, and shares of a vocabulary.
    std::vector<LinearCase> cases = {{.rows = rows, .inputs = 448, .outputs = 16},
                                     {.rows = rows, .inputs = 16, .outputs = 112, .destination = Destination::kFp32}};
    for (LinearCase one : cases) {
      for (const WeightFormat format : kEveryFormat) {
        one.format = format;
        checks.push_back(one.check());
      }
    }
    for (const Summation summation : {Summation::kHopperEmulated, Summation::kHopperNative}) {
      if (summation == Summation::kHopperNative && !backend_->name().starts_with("cuda sm_90")) continue;
      checks.push_back(LinearCase{.rows = rows, .inputs = 32, .outputs = 112, .summation = summation}.check());
    }
  }
  expect_as_on_the_cpu(checks, *backend_);
}

TEST(CudaSplitHyena, TakesSevenStrips) {
  using namespace hyena_test;
  for (const int taps : {kShortFilter, kMediumFilter, kModalFilter}) {
    expect_steps_as_on_the_cpu(*backend_for(8), HyenaCase(taps, 7 * kStripChannels, {4}), cut(4, {3}), false);
  }
}

TEST(CudaJoin, PutsAnyRowsSideBySide) {
  const auto backend = split_backend();
  check::Random random(2);
  for (const int count : {1, 2, 7, kMostRanks}) {
    check::Arena arena(*backend);
    JoinOp op{.rows = random.between(1, 9)};
    std::vector<std::vector<float>> parts;
    for (int part = 0; part < count; ++part) {
      op.row_bytes[part] = part == 3 ? 0 : 32 * random.between(1, count > 7 ? 3 : 40);
      parts.push_back(random.normal(op.rows * op.row_bytes[part] / sizeof(Bf16)));
    }
    std::vector<float> expected;
    for (int row = 0; row < op.rows; ++row) {
      for (const std::vector<float>& part : parts) {
        const auto width = std::ssize(part) / op.rows;
        expected.insert(expected.end(), part.begin() + row * width, part.begin() + (row + 1) * width);
      }
    }
    op.parts = arena.place_parts(parts);
    op.output = arena.activation_room(expected.size());
    backend->join(op);
    EXPECT_TRUE(arena.read_activations(op.output, expected.size()) == expected) << count;
  }
}

TEST(CudaParts, AreRefusedIfTheKernelsCannotTakeThem) {
  const auto backend = split_backend();
  const ProductWithAddends product(*backend, {}, 2);
  const auto expect_refusal = [&](const std::function<void(LinearOp&)>& spoil, const char* words) {
    LinearOp op = product.op;
    spoil(op);
    EXPECT_THAT([&] { backend->linear(op); },
                ::testing::ThrowsMessage<std::invalid_argument>(::testing::HasSubstr(words)));
  };
  expect_refusal([](LinearOp& op) { op.norm.reset(); }, "needs a norm");
  expect_refusal([](LinearOp& op) { op.sum = const_cast<void*>(op.input); }, "an array of its own");
  expect_refusal([](LinearOp& op) { op.addends.count = kMostRanks + 1; }, "has 65");
  expect_refusal([](LinearOp& op) { op.addends.stride_bytes = 136; }, "is 136");
  EXPECT_THROW(backend->add({product.op.input, {}, product.op.sum, 1, 64}), std::invalid_argument);
  EXPECT_THROW(backend->add({product.op.input, product.op.addends, product.op.sum, 1, 60}), std::invalid_argument);
  EXPECT_THROW(backend->join({product.op.addends, {32, 40}, product.op.sum, 1}), std::invalid_argument);
}

/// Under the executor, executor_only/split_test.cpp does this for each kind of GPU.
TEST(GpuOnlySplit, AddendsGiveTheBitsOfAnAddAndAProductAtTheWidthOfThe40B) {
  const auto backend = test_backend();
  for (const WeightFormat format : kEveryFormat) {
    for (const int rows : {1, 8, 16, 300}) {
      LinearCase shape{.rows = rows, .inputs = 8192, .outputs = 256, .format = format};
      if (format != WeightFormat::kBf16) shape.summation = Summation::kNarrowInputs;
      for (const int count : {1, 8}) expect_the_bits_of_two_operations(*backend, shape, count);
    }
  }
}

}  // namespace
}  // namespace replisome::kernels::cuda
