#include <gmock/gmock.h>

#include <algorithm>
#include <span>

#include "kernels/check/linear_case.h"
#include "kernels/cpu/fp8_row_zen3.h"
#include "kernels/cpu/quantize.h"
#include "tests/kernels/on_each_isa.h"

namespace replisome::kernels {
namespace {

using testing::Random;

constexpr WeightFormat kNarrowFormats[] = {WeightFormat::kFp8, WeightFormat::kMxfp8, WeightFormat::kNvfp4};

class NarrowLinear : public testing::OnEachIsa {};

uint8_t any_e4m3(Random& random) { return static_cast<uint8_t>(random.between(0, 126) + 128 * random.between(0, 1)); }

/// Every code is as likely as another, and so is every scale of NVFP4.
NarrowMatrix random_codes(Random& random, WeightFormat format, int rows, int inputs, bool gated = false) {
  NarrowMatrix matrix{.format = format, .rows = rows, .inputs = inputs, .gated = gated};
  matrix.codes.resize(rows * code_bytes(format, inputs));
  matrix.block_scales.resize(rows * scale_bytes(format, inputs));
  const bool nibbles = format == WeightFormat::kNvfp4;
  for (uint8_t& code : matrix.codes) code = nibbles ? random.between(0, 255) : any_e4m3(random);
  for (uint8_t& scale : matrix.block_scales) scale = nibbles ? any_e4m3(random) : random.between(120, 130);
  return matrix;
}

std::unique_ptr<Matrix> pack_widened(Backend& backend, const NarrowMatrix& matrix) {
  std::vector<std::vector<Bf16>> weights(matrix.rows);
  MatrixRows wide{.inputs = matrix.inputs, .gated = matrix.gated};
  std::vector<float> values(matrix.inputs);
  for (int row = 0; row < matrix.rows; ++row) {
    widen_row(matrix, row, values);
    weights[row] = testing::narrowed(values);
    wide.rows.push_back(weights[row].data());
  }
  return backend.pack(wide);
}

/// With room after the rows, which must stay as it is.
std::vector<float> output_of(Backend& backend, const Matrix& matrix, const std::vector<float>& input, int rows,
                             int outputs) {
  std::vector<float> output(rows * outputs + 64, 12345);
  backend.linear(
      {.input = input.data(), .matrix = &matrix, .output_scale = 0.003F, .output = output.data(), .rows = rows});
  return output;
}

TEST_P(NarrowLinear, HasTheBitsOfTheSameWeightsInBf16) {
  Random random(1);
  for (const ElementType precision : testing::kPrecisions) {
    for (const WeightFormat format : kNarrowFormats) {
      for (const int rows : {1, 1, 2, 3, 4, 7, 8, 13, 17, 131}) {
        const auto backend = make_backend(precision, random.between(1, 3));
        const int inputs = 16 * random.between(1, rows > 100 ? 35 : 70);
        const int outputs = 16 * random.between(1, rows > 1 ? 7 : 20);
        const int halves = random.between(1, 2);
        const NarrowMatrix matrix = random_codes(random, format, halves * outputs, inputs, halves == 2);
        const std::vector<float> input = random.normal(rows * inputs);
        EXPECT_TRUE(output_of(*backend, *backend->pack_narrow(matrix), input, rows, outputs) ==
                    output_of(*backend, *pack_widened(*backend, matrix), input, rows, outputs))
            << name_of(format) << ": " << rows << " rows by " << halves << " x " << outputs << " x " << inputs;
      }
    }
  }
}

TEST_P(NarrowLinear, HasThoseBitsWithManyPanelsATask) {
  Random random(2);
  const auto backend = make_backend(ElementType::kBf16, 1);
  for (const WeightFormat format : kNarrowFormats) {
    const NarrowMatrix matrix = random_codes(random, format, 4016, 48);
    const auto narrow = backend->pack_narrow(matrix);
    const auto wide = pack_widened(*backend, matrix);
    for (const int rows : {1, 2, 7, 17}) {
      const std::vector<float> input = random.normal(rows * 48);
      EXPECT_TRUE(output_of(*backend, *narrow, input, rows, 4016) == output_of(*backend, *wide, input, rows, 4016))
          << name_of(format) << " at " << rows;
    }
  }
}

TEST_P(NarrowLinear, OneRowOfAnySizeHasTheBitsThatItHasBesideAnother) {
  constexpr int kOutputs = 112;
  Random random(5);
  cpu::Isa isa = *GetParam();
#ifdef __x86_64__
  if (isa.name == std::string("avx2")) isa.products.multiply = cpu::kMultiplyOnZen3;  // on any such processor
#endif
  for (const ElementType precision : testing::kPrecisions) {
    const auto backend = cpu::make_cpu_backend({&isa, 1, precision, 2});
    for (const int inputs : {64, 24576, 24592}) {
      const auto matrix = backend->pack_narrow(random_codes(random, WeightFormat::kFp8, kOutputs, inputs));
      // From subnormal values to overflowing sums, and on both sides of 2^16, from which Zen 3 takes another kernel.
      for (const float largest : {0x1p-127F, 0x1p-125F, 0x1p-110F, 0x1.fep15F, 0x1p16F, 0x1p60F, 0x1p127F}) {
        std::vector<float> input(2 * inputs);
        for (float& value : input) value = largest / 64 * static_cast<float>(random.between(-63, 63));
        input[random.between(0, inputs - 1)] = largest;
        const std::vector<float> alone = output_of(*backend, *matrix, input, 1, kOutputs);
        const std::vector<float> together = output_of(*backend, *matrix, input, 2, kOutputs);
        EXPECT_TRUE(std::ranges::equal(std::as_bytes(std::span(alone).first(kOutputs)),
                                       std::as_bytes(std::span(together).first(kOutputs))))
            << inputs << " inputs up to " << largest;
      }
    }
  }
}

TEST_P(NarrowLinear, ReadsEachWeightExactlyAtAnyScale) {
  constexpr int kInputs = 48;
  constexpr int kOutputs = 256;
  Random random(3);
  std::vector<float> identity(kInputs * kInputs);
  for (int k = 0; k < kInputs; ++k) identity[k * kInputs + k] = 1;
  for (const ElementType precision : testing::kPrecisions) {
    const auto backend = make_backend(precision);
    for (const WeightFormat format : kNarrowFormats) {
      NarrowMatrix matrix = random_codes(random, format, kOutputs, kInputs);
      for (size_t i = 0; i < matrix.block_scales.size(); ++i) {
        matrix.block_scales[i] = format == WeightFormat::kMxfp8 ? i % 247 : i % 127 + i / 127 % 2 * 128;
      }
      const auto packed = backend->pack_narrow(matrix);
      for (const int rows : {1, kInputs}) {
        std::vector<float> output(kInputs * kOutputs);
        for (int k = 0; k < kInputs; k += rows) {
          backend->linear(
              {.input = &identity[k * kInputs], .matrix = packed.get(), .output = &output[k * kOutputs], .rows = rows});
        }
        std::vector<float> weights(kInputs);
        for (int i = 0; i < kOutputs; ++i) {
          widen_row(matrix, i, weights);
          for (int k = 0; k < kInputs; ++k) {
            if (std::fpclassify(weights[k]) == FP_SUBNORMAL) continue;  // which the CPU may take as zero
            ASSERT_EQ(output[k * kOutputs + i], weights[k]) << name_of(format) << " at " << i << ", " << k;
          }
        }
      }
    }
  }
}

TEST_P(NarrowLinear, PassesTheStartUpChecks) {
  const auto backend = make_backend(ElementType::kBf16);
  for (const WeightFormat format : kNarrowFormats) {
    for (const check::Check& check : check::narrow_linear_checks(*backend, format)) {
      EXPECT_THAT(check.name, ::testing::HasSubstr(std::string(" in ") + name_of(format)));
      EXPECT_LE(check::error_of(check, *backend), check.tolerance) << check.name;
    }
  }
}

TEST_P(NarrowLinear, WeightsStayNarrow) {
  Random random(4);
  const auto backend = make_backend(ElementType::kBf16);
  const auto bytes = [&](WeightFormat format) {
    return backend->pack_narrow(random_codes(random, format, 96, 64))->bytes();
  };
  EXPECT_EQ(bytes(WeightFormat::kFp8), 96 * 64);
  EXPECT_EQ(bytes(WeightFormat::kMxfp8), 96 * (64 + 2));
  EXPECT_EQ(bytes(WeightFormat::kNvfp4), 96 * (32 + 4));
}

TEST_P(NarrowLinear, RefusesWhatItCannotMultiply) {
  Random random(5);
  const auto backend = make_backend(ElementType::kBf16);
  const auto expect_refusal = [&](WeightFormat format, const char* cause, void (*spoil)(NarrowMatrix&)) {
    NarrowMatrix matrix = random_codes(random, format, 16, 48);
    spoil(matrix);
    EXPECT_THAT([&] { backend->pack_narrow(matrix); },
                ::testing::ThrowsMessage<std::invalid_argument>(::testing::HasSubstr(cause)));
  };
  expect_refusal(WeightFormat::kFp8, "16 x 48", [](NarrowMatrix& matrix) { matrix.codes.pop_back(); });
  expect_refusal(WeightFormat::kNvfp4, "16 x 48", [](NarrowMatrix& matrix) { matrix.block_scales.clear(); });
  expect_refusal(WeightFormat::kFp8, "16 x 48", [](NarrowMatrix& matrix) { matrix.gated = true; });
  expect_refusal(WeightFormat::kMxfp8, "2^119", [](NarrowMatrix& matrix) { matrix.block_scales.back() = 247; });
  expect_refusal(WeightFormat::kFp8, "narrow inputs",
                 [](NarrowMatrix& matrix) { matrix.summation = Summation::kNarrowInputs; });
  for (const auto& [format, inputs] : {std::pair(WeightFormat::kFp8, 48), {WeightFormat::kMxfp8, 64}}) {
    const auto matrix = backend->pack_narrow(random_codes(random, format, 16, inputs));
    EXPECT_THROW(backend->linear({.matrix = matrix.get(), .hopper_input_scale = 1, .rows = 1}), std::invalid_argument);
  }
}

INSTANTIATE_ON_EACH_ISA(NarrowLinear);

}  // namespace
}  // namespace replisome::kernels
