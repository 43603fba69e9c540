#pragma once

#include <array>
#include <bitset>

#include "kernels/batch.h"

namespace replisome::engine {

/// What drafting and checking add to the time of a step, learned from noisy timings. Costs are in plain steps of the
/// same batch, so they hold while a growing context slows every step.
class StepCosts {
 public:
  static constexpr int kMostTokens = kernels::kWidestWindow - 1;

  /// A step's cost by the tokens that it checks for each sequence, on average.
  struct Curve {
    std::array<double, kMostTokens + 2> whole{};
    double first_row = 0;  // the jump from checking nothing to checking anything

    double at(double tokens) const;
  };

  StepCosts();

  /// `seconds` is 0 where there is no clock.
  void note(int sequences, int reach, int checked, double seconds);
  /// Everything is measured against plain steps, so one is needed now and then, at growing intervals.
  bool needs_plain_step(int sequences) const;

  double expected(int sequences, int reach, int checked) const;
  /// Up to `tokens`. Costs are at the low end of what the timings allow, so that what may be better gets tried.
  Curve hoped_for(int sequences, int reach, int tokens) const;
  /// The low end of what the drafter takes for one token more.
  double least_for_each_reached(int sequences) const;

 private:
  // seconds = exp(level) * (1 + the sum of the other terms, each times its amount in the step).
  enum Term { kLevel, kDrafting, kReach, kChecking, kFirstSlope, kTerms = kFirstSlope + 4 };
  using Terms = std::array<double, kTerms>;

  /// An extended Kalman filter on the logarithm of the time, for batches of about one size.
  struct Fit {
    Terms mean{};
    std::array<Terms, kTerms> covariance{};
    std::bitset<kernels::kWidestWindow * kernels::kWidestWindow> seen;  // by reach and tokens checked
    int sequences = 0;                                                  // of the last step
    int slow_steps = 0;                                                 // in a row, and far out
    bool fitted_plain = false;                                          // the last that was not far out was plain
    int since_plain = 0;                                                // steps
    int plain_gap = 0;
  };

  struct Forecast {
    double cost = 1;
    double variance = 0;  // of the logarithm of the time
    Terms covariance{};   // of that with each term
  };

  static constexpr int kSizes = 10;
  static int size_class(int sequences);
  static void add_doubt(Fit& fit, int size, double share);
  static void correct(Fit& fit, int size, int reach, double tokens, double seconds);
  static Forecast forecast(const Fit& fit, int reach, double tokens);

  std::array<Fit, kSizes> fits_;
};

}  // namespace replisome::engine
