#include <bit>

#include "tests/kernels/on_each_isa.h"

namespace replisome::kernels {
namespace {

class Hyena : public testing::OnEachIsa {};

/// Random weights and projections for one sequence, and the filter by its definition.
class HyenaCase {
 public:
  static constexpr int kWidth = 2 * kStripChannels;

  HyenaCase(int tap_count, int length) : tap_count_(tap_count), length_(length) {
    testing::Random random(tap_count);
    projections_ = random.normal(length * 3 * kWidth);
    input_taps_ = random.normal(9 * kWidth);
    taps_ = testing::narrowed(random.normal(tap_count * kWidth));
    residues_ = random.normal(kModes * kWidth);
    skip_ = random.normal(kWidth);
    for (int i = 0; i < kModes * kWidth; ++i) poles_.push_back(std::exp(-std::exp(random.uniform(-7, 3))));
  }

  std::vector<double> by_definition() const {
    std::vector<double> output(length_ * kWidth);
    for (int channel = 0; channel < kWidth; ++channel) {
      std::vector<double> u;
      std::vector<double> response;
      for (int t = 0; t < length_; ++t) {
        u.push_back(filtered(t, 1, channel) * filtered(t, 2, channel));
        response.push_back(response_at(t, channel));
        double y = skip_[channel] * u[t];
        for (int lag = 0; lag <= t; ++lag) y += response[lag] * u[t - lag];
        output[t * kWidth + channel] = filtered(t, 0, channel) * y;
      }
    }
    return output;
  }

  /// In chunks of the given sizes, repeated, from a slot full of NaN.
  std::vector<float> run(Backend& backend, const std::vector<int>& chunks, bool by_fft) const {
    const StripLayout layout{backend.precision(),
                             tap_count_ == 0 ? 0 : static_cast<int>(std::bit_ceil(1U * tap_count_))};
    const size_t slot_bytes = 2 * layout.bytes();
    std::vector<std::byte> slots(3 * slot_bytes, std::byte{0xff});
    std::vector<float> output(length_ * kWidth);
    for (int position = 0, turn = 0; position < length_; ++turn) {
      const Span span{
          .rows = std::min(chunks[turn % chunks.size()], length_ - position), .position = position, .slot = 1};
      backend.hyena(
          {.batch = {&span, nullptr, 1, span.rows},
           .projections = &projections_[position * 3 * kWidth],
           .filter = {input_taps_.data(), taps_.data(), tap_count_, poles_.data(), residues_.data(), skip_.data()},
           .slots = {slots.data(), slot_bytes},
           .layout = layout,
           .output = &output[position * kWidth],
           .width = kWidth,
           .by_fft = by_fft});
      position += span.rows;
    }
    EXPECT_TRUE(std::all_of(slots.begin(), slots.begin() + slot_bytes, is_poison) &&
                std::all_of(slots.end() - slot_bytes, slots.end(), is_poison));
    return output;
  }

 private:
  static bool is_poison(std::byte byte) { return byte == std::byte{0xff}; }
  static int at(int channel, int row, int rows) {
    return (channel / kStripChannels * rows + row) * kStripChannels + channel % kStripChannels;
  }

  double filtered(int t, int part, int channel) const {
    double sum = 0;
    for (int lag = 0; lag <= std::min(t, 2); ++lag) {
      sum += double{input_taps_[at(channel, (2 - lag) * 3 + part, 9)]} *
             projections_[((t - lag) * 3 + part) * kWidth + channel];
    }
    return sum;
  }

  double response_at(int lag, int channel) const {
    if (tap_count_ > 0) return lag < tap_count_ ? to_float(taps_[at(channel, tap_count_ - 1 - lag, tap_count_)]) : 0;
    double sum = 0;
    for (int mode = 0; mode < kModes; ++mode) {
      sum += residues_[at(channel, mode, kModes)] * std::pow(double{poles_[at(channel, mode, kModes)]}, lag);
    }
    return sum;
  }

  int tap_count_;
  int length_;
  std::vector<float> projections_;
  std::vector<float> input_taps_;
  std::vector<Bf16> taps_;
  std::vector<float> poles_;
  std::vector<float> residues_;
  std::vector<float> skip_;
};

TEST_P(Hyena, ScanAndFftEqualTheConvolution) {
  for (const int taps : {7, 128, 0}) {
    const HyenaCase filter(taps, 1200);
    const std::vector<double> expected = filter.by_definition();
    for (const ElementType precision : testing::kPrecisions) {
      const auto backend = make_backend(precision);
      const double tolerance = precision == ElementType::kFp32 || taps == 0 ? 3e-6 : 3e-3;
      EXPECT_LT(testing::relative_error(filter.run(*backend, {1200}, false), expected), tolerance) << taps;
      EXPECT_LT(testing::relative_error(filter.run(*backend, {1200}, true), expected), tolerance) << taps;
      // Single rows are scanned, so this also passes the state between the two forms.
      EXPECT_LT(testing::relative_error(filter.run(*backend, {2, 1, 130, 1, 1, 300, 5}, true), expected), tolerance)
          << taps;
    }
  }
}

TEST_P(Hyena, TheScansBitsDoNotDependOnTheCuts) {
  for (const int taps : {7, 128, 0}) {
    const HyenaCase filter(taps, 300);
    for (const ElementType precision : testing::kPrecisions) {
      const std::vector<float> whole = filter.run(*make_backend(precision, 1), {300}, false);
      const auto backend = make_backend(precision, 3);
      for (const int chunk : {1, 2, 3, 6, 7, 127, 128, 129})
        EXPECT_EQ(filter.run(*backend, {chunk}, false), whole) << chunk;
    }
  }
}

TEST_P(Hyena, TheFftPathIsNotTheScan) {
  const auto backend = make_backend(ElementType::kFp32);
  for (const int taps : {128, 0}) {
    const HyenaCase filter(taps, 50);
    EXPECT_NE(filter.run(*backend, {50}, true), filter.run(*backend, {50}, false));
  }
}

INSTANTIATE_ON_EACH_ISA(Hyena);

}  // namespace
}  // namespace replisome::kernels
