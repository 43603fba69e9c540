#include <gmock/gmock.h>

#include <algorithm>
#include <bit>

#include "kernels/check/linear_case.h"
#include "kernels/cpu/linear.h"
#include "tests/kernels/on_each_isa.h"
#include "tests/support/safetensors.h"

namespace replisome::kernels {
namespace {

using testing::Random;
using testing::relative_error;

class Linear : public testing::OnEachIsa {};

std::unique_ptr<Matrix> pack(Backend& backend, const std::vector<float>& weights, int inputs, bool gated = false) {
  const std::vector<Bf16> narrow = testing::narrowed(weights);
  MatrixRows matrix{.inputs = inputs, .gated = gated};
  for (size_t first = 0; first < narrow.size(); first += inputs) matrix.rows.push_back(&narrow[first]);
  return backend.pack(matrix);
}

template <class T>
std::vector<double> product(const std::vector<T>& input, const std::vector<float>& weights, size_t inputs) {
  std::vector<double> output;
  for (size_t row = 0; row < input.size(); row += inputs) {
    for (size_t column = 0; column < weights.size(); column += inputs) {
      double sum = 0;
      for (size_t k = 0; k < inputs; ++k) sum += double{input[row + k]} * weights[column + k];
      output.push_back(sum);
    }
  }
  return output;
}

std::vector<double> normalized(const std::vector<float>& input, const std::vector<float>& scale, double eps,
                               double eps_in_root = 0) {
  std::vector<double> output;
  for (size_t row = 0; row < input.size(); row += scale.size()) {
    double squares = 0;
    for (size_t k = 0; k < scale.size(); ++k) squares += std::pow(double{input[row + k]}, 2);
    const double rms = std::sqrt(squares / static_cast<double>(scale.size()) + eps_in_root);
    for (size_t k = 0; k < scale.size(); ++k) output.push_back(scale[k] * (input[row + k] / (rms + eps)));
  }
  return output;
}

TEST_P(Linear, EqualsAPlainProductAtAwkwardSizes) {
  constexpr float kSentinel = 12345;
  Random random(1);
  for (const ElementType precision : testing::kPrecisions) {
    const auto backend = make_backend(precision);
    for (const int rows : {1, 2, 3, 4, 5, 6, 7, 8, 9, 17, 131, 300}) {
      const int inputs = 16 * random.between(1, rows > 100 ? 70 : 150);
      const int outputs = 16 * random.between(1, 20);
      const std::vector<float> input = random.normal(rows * inputs);
      const std::vector<float> weights = random.normal(outputs * inputs);
      const auto matrix = pack(*backend, weights, inputs);
      std::vector<float> output(rows * outputs + 64, kSentinel);
      backend->linear({.input = input.data(), .matrix = matrix.get(), .output = output.data(), .rows = rows});
      EXPECT_THAT(std::vector(output.end() - 64, output.end()), ::testing::Each(kSentinel));
      output.resize(rows * outputs);
      EXPECT_LT(relative_error(output, product(input, weights, inputs)), 2e-6)
          << rows << "x" << inputs << "x" << outputs;
    }
  }
}

TEST_P(Linear, EqualsAPlainProductWithManyPanelsATask) {
  constexpr int kInputs = 48;
  constexpr int kOutputs = 2 * 4016;
  Random random(5);
  const std::vector<float> weights = random.normal(kOutputs * kInputs);
  const auto backend = make_backend(ElementType::kBf16, 1);
  for (const int rows : {1, 8, 17, 130}) {
    const std::vector<float> input = random.normal(rows * kInputs);
    const std::vector<double> plain = product(input, weights, kInputs);
    std::vector<double> gated;
    for (int i = 0; i < rows * kOutputs; ++i) {
      if (i % kOutputs < kOutputs / 2) gated.push_back(plain[i] * plain[i + kOutputs / 2]);
    }
    for (const bool gate : {false, true}) {
      const auto matrix = pack(*backend, weights, kInputs, gate);
      std::vector<float> output(gate ? gated.size() : plain.size());
      backend->linear({.input = input.data(), .matrix = matrix.get(), .output = output.data(), .rows = rows});
      EXPECT_LT(relative_error(output, gate ? gated : plain), 2e-6) << rows;
    }
  }
}

TEST_P(Linear, FusesNormGateBiasAndResidual) {
  constexpr int kRows = 11;
  constexpr int kInputs = 208;
  constexpr int kOutputs = 112;
  Random random(2);
  const std::vector<float> input = random.normal(kRows * kInputs, 1e12);
  const std::vector<float> scale = random.normal(kInputs);
  const std::vector<float> weights = random.normal(2 * kOutputs * kInputs, 0.3);
  const std::vector<Bf16> bias = testing::narrowed(random.normal(kOutputs));
  const std::vector<float> residual = random.normal(kRows * kOutputs);
  const std::vector<double> halves = product(normalized(input, scale, 1e11), weights, kInputs);

  for (const ElementType precision : testing::kPrecisions) {
    for (const Gate gate : {Gate::kProduct, Gate::kGelu, Gate::kSilu}) {
      std::vector<double> expected;
      for (int i = 0; i < kRows * kOutputs; ++i) {
        const double a = 0.5 * halves[i / kOutputs * 2 * kOutputs + i % kOutputs];
        const double b = 0.5 * halves[(i / kOutputs * 2 + 1) * kOutputs + i % kOutputs];
        double activated = a;
        if (gate == Gate::kGelu) activated = a * (1 + std::erf(a / std::sqrt(2))) / 2;
        if (gate == Gate::kSilu) activated = a / (1 + std::exp(-a));
        expected.push_back(residual[i] + activated * b + to_float(bias[i % kOutputs]));
      }
      const auto backend = make_backend(precision);
      const auto matrix = pack(*backend, weights, kInputs, true);
      std::vector<float> output = residual;
      backend->linear({.input = input.data(),
                       .norm = Norm{scale.data(), 1e11},
                       .matrix = matrix.get(),
                       .output_scale = 0.5,
                       .gate = gate,
                       .bias = bias.data(),
                       .output = output.data(),
                       .destination = Destination::kResidual,
                       .rows = kRows});
      EXPECT_LT(relative_error(output, expected), precision == ElementType::kFp32 ? 2e-6 : 5e-3);
    }
  }
}

TEST_P(Linear, NormSurvivesValuesWhoseSquaresOverflow) {
  Random random(3);
  const std::vector<float> input = random.normal(128, 1e25);
  const std::vector<float> scale = random.normal(64);
  std::vector<float> output(input.size());
  make_backend(ElementType::kBf16)->norm({input.data(), {scale.data(), 1e-6}, output.data(), 2, 64});
  EXPECT_LT(relative_error(output, normalized(input, scale, 1e-6)), 2e-7);
}

TEST_P(Linear, NormTakesAnEpsUnderItsRoot) {
  Random random(6);
  std::vector<float> input = random.normal(2 * 64, 0.01F);
  input.resize(3 * 64);  // a row of zeros
  const std::vector<float> scale = random.normal(64);
  const std::vector<float> weights = random.normal(16 * 64);
  const std::vector<double> expected = normalized(input, scale, 0, 1e-4);
  const Norm norm{.scale = scale.data(), .eps_in_root = 1e-4F};
  const auto backend = make_backend(ElementType::kFp32);
  std::vector<float> output(input.size());
  backend->norm({input.data(), norm, output.data(), 3, 64});
  EXPECT_LT(relative_error(output, expected), 2e-7);

  const auto matrix = pack(*backend, weights, 64);
  output.resize(3 * 16);
  backend->linear({.input = input.data(), .norm = norm, .matrix = matrix.get(), .output = output.data(), .rows = 3});
  EXPECT_LT(relative_error(output, product(expected, weights, 64)), 2e-6);
}

TEST_P(Linear, SiluIsRightFarFromZeroToo) {
  const std::vector<float> input = {0,  1e-20F, -1e-20F, 0.01F, -0.01F, 1,   -1,   8,
                                    -8, 20,     -20,     60,    -60,    200, -200, -1e30F};
  std::vector<float> weights(32 * 32);
  for (int i = 0; i < 16; ++i) weights[i * 32 + i] = weights[(16 + i) * 32 + 16] = 1;
  std::vector<float> row = input;
  row.resize(32, 1);
  const auto backend = make_backend(ElementType::kFp32);
  const auto matrix = pack(*backend, weights, 32, true);
  std::vector<float> output(16);
  backend->linear(
      {.input = row.data(), .matrix = matrix.get(), .gate = Gate::kSilu, .output = output.data(), .rows = 1});
  for (int i = 0; i < 16; ++i) {
    const double expected = input[i] / (1 + std::exp(-double{input[i]}));
    EXPECT_NEAR(output[i], expected, 1e-5 * std::abs(expected) + 1e-30) << input[i];
  }
}

TEST_P(Linear, Fp32WeightsKeepAllTheirBits) {
  constexpr int kRows = 37;
  constexpr int kInputs = 592;
  constexpr int kOutputs = 208;
  Random random(7);
  const std::vector<float> input = random.normal(kRows * kInputs);
  std::vector<float> weights(kOutputs * kInputs);
  for (float& weight : weights) weight = random.uniform(-1, 1);
  FloatRows lines{.inputs = kInputs};
  for (int row = 0; row < kOutputs; ++row) lines.rows.push_back(&weights[row * kInputs]);
  EXPECT_THROW(make_backend(ElementType::kBf16)->pack_fp32(lines), std::invalid_argument);

  const auto backend = make_backend(ElementType::kFp32);
  const auto matrix = backend->pack_fp32(lines);
  const auto multiply = [&](int rows) {
    std::vector<float> output(rows * kOutputs);
    backend->linear({.input = input.data(), .matrix = matrix.get(), .output = output.data(), .rows = rows});
    return output;
  };
  const std::vector<float> whole = multiply(kRows);
  EXPECT_LT(relative_error(whole, product(input, weights, kInputs)), 2e-6);
  for (const int rows : {1, 7, 17}) EXPECT_EQ(multiply(rows), std::vector(&whole[0], &whole[rows * kOutputs]));
}

TEST_P(Linear, ARowsBitsDependOnNeitherItsCompanionsNorTheThreads) {
  constexpr int kRows = 270;
  constexpr int kInputs = 2096;
  constexpr int kOutputs = 272;
  Random random(4);
  const std::vector<float> input = random.normal(kRows * kInputs);
  const std::vector<float> weights = random.normal(kOutputs * kInputs);
  for (const ElementType precision : testing::kPrecisions) {
    const auto multiply = [&](int threads, int first, int rows) {
      const auto backend = make_backend(precision, threads);
      const auto matrix = pack(*backend, weights, kInputs);
      std::vector<float> output(rows * kOutputs);
      backend->linear(
          {.input = &input[first * kInputs], .matrix = matrix.get(), .output = output.data(), .rows = rows});
      return output;
    };
    const std::vector<float> whole = multiply(1, 0, kRows);
    for (const int rows : {1, 2, 3, 5, 8, 16, 33}) {
      const int first = random.between(0, kRows - rows);
      EXPECT_EQ(multiply(random.between(2, 5), first, rows),
                std::vector(whole.begin() + first * kOutputs, whole.begin() + (first + rows) * kOutputs));
    }
  }
}

std::vector<float> from_e4m3_codes(std::vector<float> codes) {
  for (float& value : codes) {
    const int code = static_cast<int>(value);
    const int exponent = (code >> 3) & 15;
    const float magnitude = exponent == 0 ? std::ldexp(code & 7, -9) : std::ldexp(8 + (code & 7), exponent - 10);
    value = code >= 128 ? -magnitude : magnitude;
  }
  return codes;
}

// The operation rounds its output to bf16, which would hide the accumulator's last six bits, so this calls below it.
TEST_P(Linear, HoppersSumEqualsMmaemuBitForBit) {
  const cpu::Products& products = GetParam()->products;
  const auto tensors = testing::read_safetensors("hopper-fp8.safetensors");
  int cases = 0;
  for (const auto& [name, expected] : tensors) {
    if (!name.ends_with(".sum")) continue;
    ++cases;
    const std::string stem = name.substr(0, name.size() - 3);
    const int rows = expected.shape[0];
    const int outputs = expected.shape[1];
    const int inputs = tensors.at(stem + "input").shape[1];
    const std::vector<float> input = from_e4m3_codes(tensors.at(stem + "input").values);
    const std::vector<float>& codes = tensors.at(stem + "weight").values;
    const auto matrix = make_backend(ElementType::kBf16)
                            ->pack_narrow({.rows = outputs,
                                           .inputs = inputs,
                                           .summation = Summation::kHopperEmulated,
                                           .codes = {codes.begin(), codes.end()}});
    const auto& packed = static_cast<const cpu::PackedMatrix&>(*matrix);

    const size_t stride = inputs * 3 / 2;
    std::vector<uint32_t> prepared(rows * stride);
    for (int row = 0; row < rows; ++row) {
      products.prepare_row(
          {&input[row * inputs], nullptr, 0, 0, 1, inputs, cpu::RowFormat::kHopper, &prepared[row * stride]});
    }
    const int padded = packed.panels * products.panel_width;
    std::vector<float> sums(rows * padded);
    products.multiply({prepared.data(), stride, rows, cpu::RowFormat::kHopper, packed.format, packed.panel(0),
                       packed.panel_bytes, packed.panels, inputs, sums.data()});
    for (int i = 0; i < rows * outputs; ++i) {
      ASSERT_EQ(std::bit_cast<uint32_t>(sums[i / outputs * padded + i % outputs]),
                std::bit_cast<uint32_t>(expected.values[i]))
          << name << " at " << i;
    }
  }
  EXPECT_EQ(cases, 11);
}

INSTANTIATE_ON_EACH_ISA(Linear);

TEST(InstructionSets, OfOneArithmeticGiveTheSameBits) {
  const std::vector<const cpu::Isa*> isas = cpu::supported_isas();
  const auto wide = std::ranges::find(isas, std::string("avx512f"), &cpu::Isa::name);
  if (wide == isas.end()) GTEST_SKIP() << "this processor has no AVX-512";
  for (const ElementType precision : testing::kPrecisions) {
    const auto first = cpu::make_cpu_backend({wide[0], 1, precision, check::kMostRows});
    const auto second = cpu::make_cpu_backend({wide[1], 1, precision, check::kMostRows});
    EXPECT_EQ(first->name(), "cpu avx2");
    EXPECT_EQ(second->name(), "cpu avx2");
    std::vector<check::Check> checks = check::linear_checks(*first);
    for (const Gate gate : {Gate::kGelu, Gate::kSilu}) {
      checks.push_back(check::LinearCase{9, 208, 80, true, gate, true, Destination::kFp32}.check());
    }
    for (const check::Check& check : checks) EXPECT_TRUE(check.run(*first) == check.run(*second)) << check.name;
    if (precision != ElementType::kBf16) continue;  // as Hyena's checks need
    for (const check::Check& check : check::hyena_checks()) {
      EXPECT_EQ(check::worst_error(check.run(*first), check.run(*second)), 0) << check.name;
    }
  }
}

}  // namespace
}  // namespace replisome::kernels
