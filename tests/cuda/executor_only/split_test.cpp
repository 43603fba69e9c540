// Addends on each kind of GPU, and the launches that they take.
#include "tests/cuda/executor/controls.h"
#include "tests/cuda/kernels/addends.h"
#include "tests/cuda/kernels/support.h"

namespace replisome::kernels::cuda {
namespace {

struct SplitPath {
  const char* name;
  check::LinearCase shape;
  int parts = 1;
  int launches = 2;  // the pass over the rows, and the product
  int capability = 90;
  bool deterministic = false;
};

check::LinearCase narrowed_to(WeightFormat format) {
  // Three runs for the first threads of the pass, and a last block of scales that is partly padding.
  return {.rows = 17, .inputs = 4112, .summation = Summation::kNarrowInputs, .format = format};
}

class AddendsByPath : public ::testing::TestWithParam<SplitPath> {
 protected:
  static executor::Settings settings() {
    executor::Settings settings = executor::settings_from_environment();
    settings.capability = GetParam().capability;
    return settings;
  }

  executor::Pretend gpu_{settings()};
  std::unique_ptr<Backend> backend_ =
      make_cuda_backend({.max_rows = 17, .max_sequences = 1, .deterministic = GetParam().deterministic});
};

const SplitPath kSplitPaths[] = {
    {"FewRows", {.rows = 8}, 1, 1},
    {"FewRowsOfNvfp4", {.rows = 1, .format = WeightFormat::kNvfp4}, 1, 1},
    {"TwoTilesOfFewRows", {.rows = 9}},  // in this and the next, the pass is an add
    {"FewRowsOfSeveralParts", {.rows = 1}, 2},
    {"Library", {.rows = 17}},
    {"InOrder", {.rows = 1}, 8, 2, 80, true},
    {"HopperEmulated", {.rows = 1, .summation = Summation::kHopperEmulated}},
    {"HopperNative", {.rows = 1, .summation = Summation::kHopperNative}},
    {"Fp8ByLines", narrowed_to(WeightFormat::kFp8)},
    {"Fp8", narrowed_to(WeightFormat::kFp8), 2, 3, 89},  // the rows' scales are applied after the product
    {"Mxfp8", narrowed_to(WeightFormat::kMxfp8), 1, 2, 100},
    {"Nvfp4", narrowed_to(WeightFormat::kNvfp4), 3, 3, 120}};

INSTANTIATE_TEST_SUITE_P(, AddendsByPath, ::testing::ValuesIn(kSplitPaths),
                         [](const auto& path) { return path.param.name; });

TEST_P(AddendsByPath, GiveTheBitsOfAnAddAndAProductInTheStatedLaunches) {
  const SplitPath& path = GetParam();
  expect_the_bits_of_two_operations(*backend_, path.shape, path.parts);
  const ProductWithAddends product(*backend_, path.shape, path.parts);
  executor::reset_counters();
  backend_->linear(product.op);
  const executor::Counters counters = executor::counters();
  EXPECT_EQ(counters.launches, path.launches);
  EXPECT_EQ(counters.allocations, 0);
  EXPECT_TRUE(counters.host_waits.empty());
  backend_->queue_download(product.op.sum, 1)();  // before its arrays go
}

TEST(NarrowedShares, EqualTheCpuAndPassTheStartUpChecks) {
  executor::Settings settings = executor::settings_from_environment();
  settings.capability = 100;
  const executor::Pretend blackwell(settings);
  const auto backend = make_cuda_backend({.max_rows = 17, .max_sequences = 1});
  const std::vector formats = {WeightFormat::kFp8, WeightFormat::kMxfp8, WeightFormat::kNvfp4};
  std::vector<check::Check> checks = check::split_checks(*backend, formats);
  for (const WeightFormat format : formats) {
    for (const auto& [inputs, outputs] : {std::pair{448, 16}, {16, 112}}) {
      check::LinearCase shape = narrowed_to(format);
      shape.inputs = inputs;
      shape.outputs = outputs;
      checks.push_back(shape.check());
    }
  }
  expect_as_on_the_cpu(checks, *backend);
}

}  // namespace
}  // namespace replisome::kernels::cuda
