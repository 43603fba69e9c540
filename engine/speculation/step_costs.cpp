#include "engine/speculation/step_costs.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace replisome::engine {
namespace {

/// Between two of these numbers of tokens a sequence, the cost is a straight line.
constexpr std::array<double, 5> kBends = {0, 1, 3, 7, StepCosts::kMostTokens};

// Before any timing, and so for good where there is no clock.
constexpr double kRowsLikeWeights = 32;  // this many rows take as long as reading the weights
constexpr double kFirstOverhead = 0.02;  // of drafting at all, of each token reached, and of checking at all

// Standard deviations.
constexpr double kOverheadDoubt = 0.08;
constexpr double kReachDoubt = 0.1;
constexpr double kSlopeDoubt = 0.1;  // and half of the slope
constexpr double kTimingNoise = 0.13;
constexpr double kLevelDrift = 0.02;  // in a step
constexpr double kTermDrift = 0.03;   // of its size, in a step. So what once seemed dear is tried again

constexpr int kLongestStall = 3;       // steps
constexpr double kUnknownLevel = 100;  // a variance
constexpr double kFarOut = 2.5;        // deviations
constexpr double kHope = 1.2;          // deviations
constexpr double kLeastCost = 0.5;     // terms are not held above 0, since that would bias those that are 0

// Shares of the first doubt that come back: with each step, and for each square of a jump in the logarithm of the time.
constexpr double kDoubtEachStep = 2e-5;
constexpr double kDoubtAfterJump = 0.1;
constexpr double kDoubtAfterSwitch = 5;  // between plain steps and others

constexpr int kFirstPlainGap = 2;
constexpr int kPlainGapGrowth = 3;
constexpr int kLongestPlainGap = 256;

constexpr double squared(double x) { return x * x; }

double first_slope(int size) {
  const double sequences = 1 << size;
  return sequences / (sequences + kRowsLikeWeights);
}

}  // namespace

double StepCosts::Curve::at(double tokens) const {
  if (tokens <= 0) return whole[0];
  const int below = static_cast<int>(tokens);
  const double start = below == 0 ? whole[0] + first_row : whole[below];
  return start + (whole[below + 1] - start) * (tokens - below);
}

StepCosts::StepCosts() {
  for (int size = 0; size < kSizes; ++size) {
    Fit& fit = fits_[size];
    fit.mean.fill(first_slope(size));
    std::fill_n(fit.mean.begin(), kFirstSlope, kFirstOverhead);
    fit.covariance[kLevel][kLevel] = kUnknownLevel;
    fit.plain_gap = kFirstPlainGap;
    add_doubt(fit, size, 1);
  }
}

void StepCosts::note(int sequences, int reach, int checked, double seconds) {
  const int size = size_class(sequences);
  Fit& fit = fits_[size];
  reach = std::clamp(reach, 0, kMostTokens);
  const double tokens = std::clamp<double>(static_cast<double>(checked) / sequences, 0, kMostTokens);

  // The first step of a shape may record a graph.
  auto seen = fit.seen[reach * kernels::kWidestWindow + static_cast<int>(std::ceil(tokens))];
  if (!seen && seconds > 0) {
    seen = true;
    return;
  }
  const bool plain = reach == 0 && checked == 0;
  if (plain) {
    if (fit.since_plain > 0) fit.plain_gap = std::min(fit.plain_gap * kPlainGapGrowth, kLongestPlainGap);
    fit.since_plain = 0;
  }
  if (seconds <= 0) return;
  if (!plain) ++fit.since_plain;

  const double growth = fit.sequences == 0 ? 0 : std::log(static_cast<double>(sequences) / fit.sequences);
  fit.sequences = sequences;
  fit.covariance[kLevel][kLevel] += squared(kLevelDrift) + squared(growth);
  add_doubt(fit, size, kDoubtEachStep);
  for (int i = kDrafting; i < kTerms; ++i) fit.covariance[i][i] += squared(kTermDrift * fit.mean[i]);
  correct(fit, size, reach, tokens, seconds);
}

void StepCosts::correct(Fit& fit, int size, int reach, double tokens, double seconds) {
  const bool plain = reach == 0 && tokens == 0;
  Forecast expected = forecast(fit, reach, tokens);
  const double error = std::log(seconds / expected.cost) - fit.mean[kLevel];
  const bool far_out = squared(error / kFarOut) > expected.variance + squared(kTimingNoise);
  fit.slow_steps = far_out && error > 0 ? fit.slow_steps + 1 : 0;
  // A few slow steps are an accident. More are not, nor is a fast one.
  if (far_out && (error < 0 || fit.slow_steps > kLongestStall)) {
    const double jump = squared(error);
    const bool switched = plain != fit.fitted_plain;
    const bool drafts_are_dear = switched && !plain && error > 0;
    if (!drafts_are_dear) fit.covariance[kLevel][kLevel] += jump;
    add_doubt(fit, size, jump * (switched ? kDoubtAfterSwitch : kDoubtAfterJump));
    if (switched) fit.plain_gap = kFirstPlainGap;
    expected = forecast(fit, reach, tokens);
  }
  if (!far_out) fit.fitted_plain = plain;

  // The further out a timing is, the less it counts.
  const double variance = std::max(expected.variance + squared(kTimingNoise), squared(error / kFarOut));
  for (int i = 0; i < kTerms; ++i) {
    const double gain = expected.covariance[i] / variance;
    fit.mean[i] += gain * error;
    for (int j = 0; j < kTerms; ++j) fit.covariance[i][j] -= gain * expected.covariance[j];
  }
}

bool StepCosts::needs_plain_step(int sequences) const {
  const Fit& fit = fits_[size_class(sequences)];
  return fit.since_plain >= fit.plain_gap;
}

double StepCosts::expected(int sequences, int reach, int checked) const {
  return forecast(fits_[size_class(sequences)], reach, static_cast<double>(checked) / sequences).cost;
}

StepCosts::Curve StepCosts::hoped_for(int sequences, int reach, int tokens) const {
  const Fit& fit = fits_[size_class(sequences)];
  const auto low_end = [&](int reached, double checked) {
    const Forecast expected = forecast(fit, reached, checked);
    return expected.cost * std::exp(-kHope * std::sqrt(expected.variance));
  };
  const double plain = low_end(0, 0);
  Curve curve;
  curve.whole[0] = std::max(1.0, low_end(reach, 0) / plain);
  for (int i = 1; i <= tokens; ++i) curve.whole[i] = std::max(curve.whole[i - 1], low_end(reach, i) / plain);
  curve.whole[tokens + 1] = curve.whole[tokens];
  curve.first_row = std::clamp(fit.mean[kChecking], 0.0, curve.whole[1] - curve.whole[0]);
  return curve;
}

double StepCosts::least_for_each_reached(int sequences) const {
  const Fit& fit = fits_[size_class(sequences)];
  return fit.mean[kReach] - kHope * std::sqrt(fit.covariance[kReach][kReach]);
}

int StepCosts::size_class(int sequences) {
  return std::min(kSizes - 1, static_cast<int>(std::bit_width(static_cast<unsigned>(sequences - 1))));
}

void StepCosts::add_doubt(Fit& fit, int size, double share) {
  fit.covariance[kDrafting][kDrafting] += share * squared(kOverheadDoubt);
  fit.covariance[kChecking][kChecking] += share * squared(kOverheadDoubt);
  fit.covariance[kReach][kReach] += share * squared(kReachDoubt);
  // Slopes are likelier to be alike the nearer they are.
  const double slope_variance = share * squared(kSlopeDoubt + first_slope(size) / 2);
  for (int i = kFirstSlope; i < kTerms; ++i) {
    for (int j = kFirstSlope; j < kTerms; ++j) fit.covariance[i][j] += slope_variance / (1 << std::abs(i - j));
  }
}

StepCosts::Forecast StepCosts::forecast(const Fit& fit, int reach, double tokens) {
  Terms amounts{};
  amounts[kDrafting] = reach > 0 ? 1 : 0;
  amounts[kReach] = reach;
  amounts[kChecking] = tokens > 0 ? 1 : 0;
  for (int i = 0; i < kTerms - kFirstSlope; ++i) {
    amounts[kFirstSlope + i] = std::clamp(tokens, kBends[i], kBends[i + 1]) - kBends[i];
  }
  Forecast result;
  for (int i = 0; i < kTerms; ++i) result.cost += amounts[i] * fit.mean[i];
  result.cost = std::max(result.cost, kLeastCost);

  Terms gradient{};
  for (int i = 0; i < kTerms; ++i) gradient[i] = i == kLevel ? 1 : amounts[i] / result.cost;
  for (int i = 0; i < kTerms; ++i) {
    for (int j = 0; j < kTerms; ++j) result.covariance[i] += fit.covariance[i][j] * gradient[j];
    result.variance += gradient[i] * result.covariance[i];
  }
  return result;
}

}  // namespace replisome::engine
