#include "engine/speculation/draft_policy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <set>
#include <utility>

namespace replisome::engine {
namespace {

constexpr int kLongestSimulated = 7;
constexpr DraftPolicy::Limits kAdaptiveLimits{.most_tokens = kLongestSimulated, .most_rows = 2048};

/// The true cost of a step.
struct SimulatedDevice {
  int free_rows;
  double each_row;  // after those
  double waiting;   // a step that drafts cannot be queued behind another
};

constexpr SimulatedDevice kLikeACpu{.free_rows = 4, .each_row = 0.08, .waiting = 0};
constexpr SimulatedDevice kLikeAGpu{.free_rows = 200, .each_row = 0.004, .waiting = 0.05};
constexpr SimulatedDevice kBoundByRows{.free_rows = 1, .each_row = 1, .waiting = 0};

struct SimulatedDrafter {
  double each_token;  // reached
  bool late;          // its drafts are checked by the next step
  bool rated;
};

constexpr SimulatedDrafter kLikeNgrams{.each_token = 0, .late = false, .rated = true};
constexpr SimulatedDrafter kLikeAModel{.each_token = 0.15, .late = false, .rated = false};
constexpr SimulatedDrafter kLikeAHead{.each_token = 0.05, .late = true, .rated = false};

/// A drafted token, as far as a simulation cares.
struct Odds {
  double passes;        // if those before it do
  double claimed = -1;  // by a rated drafter; the truth if negative. A draft ends at 0
};

struct Scenario {
  SimulatedDevice device;
  SimulatedDrafter drafter;
  int sequences = 1;
  std::function<Odds(int sequence, int step, int depth)> odds;
  int request_tokens = 300;  // after which a new sequence takes the place
  bool has_clock = true;
  unsigned seed = 1;
};

auto steady(double rate) {
  return [rate](int, int, int) { return Odds{.passes = rate, .claimed = 0.7}; };
}

/// Runs a policy as the engine does, on timings with noise, outliers and drift.
class Simulation {
 public:
  struct Totals {
    double speed_up = 0;          // over plain steps
    std::vector<double> lengths;  // of each sequence's checked drafts, on average
  };

  Simulation(Scenario scenario, const DraftPolicy::Limits& limits)
      : scenario_(std::move(scenario)), policy_(limits), random_(scenario_.seed), places_(scenario_.sequences) {}

  Totals run(int steps) {
    Totals totals{.lengths = std::vector<double>(places_.size())};
    double tokens = 0;
    double time = 0;
    for (const int end = step_ + steps; step_ < end; ++step_) {
      const int reach = plan_step();
      int checked = 0;
      for (int i = 0; i < scenario_.sequences; ++i) {
        checked += places_[i].draft.size();
        totals.lengths[i] += static_cast<double>(places_[i].draft.size()) / steps;
        tokens += check_draft(i);
      }
      time += cost(reach, checked);
      policy_.note_cost({scenario_.sequences, reach, checked, scenario_.has_clock ? timing(reach, checked) : 0});
    }
    totals.speed_up = tokens / scenario_.sequences / (time / cost(0, 0));
    return totals;
  }

 private:
  struct Place {
    Acceptance acceptance;
    Draft draft;
    int made = 0;  // by a late drafter
    int tokens = 0;
  };

  double uniform() { return static_cast<double>(random_()) / std::mt19937::max(); }

  int plan_step() {
    std::vector<DraftPolicy::Candidate> batch;
    for (Place& place : places_) batch.push_back({&place.acceptance, nullptr});
    const int reach = policy_.reach(batch);
    for (int i = 0; i < scenario_.sequences; ++i) {
      Place& place = places_[i];
      place.draft.cut_to(0);
      const int length = scenario_.drafter.late ? std::exchange(place.made, reach) : reach;
      for (int depth = 0; depth < length; ++depth) {
        if (scenario_.drafter.rated) {
          const Odds odds = scenario_.odds(i, step_, depth);
          if (odds.claimed == 0) break;
          place.draft.chances.push_back(static_cast<float>(odds.claimed < 0 ? odds.passes : odds.claimed));
        }
        place.draft.tokens.push_back(0);
      }
      batch[i].draft = &place.draft;
    }
    policy_.trim(batch);
    return reach;
  }

  /// Returns the tokens that the step gives on average, which keeps luck out of the comparisons.
  double check_draft(int sequence) {
    Place& place = places_[sequence];
    const double luck = uniform();
    int accepted = 0;
    double tokens = 1;
    double chance = 1;
    for (int depth = 0; depth < place.draft.size(); ++depth) {
      chance *= scenario_.odds(sequence, step_, depth).passes;
      tokens += chance;
      if (luck < chance) ++accepted;
    }
    if (place.draft.size() > 0) policy_.note_outcome(place.acceptance, place.draft, accepted);
    place.tokens += accepted + 1;
    if (place.tokens >= scenario_.request_tokens) place = {};
    return tokens;
  }

  double cost(int reach, int checked) const {
    const SimulatedDevice& device = scenario_.device;
    const auto pass = [&](int rows) { return 1 + device.each_row * std::max(0, rows - device.free_rows); };
    return pass(scenario_.sequences + checked) + (reach > 0 ? device.waiting : 0) +
           reach * scenario_.drafter.each_token * pass(scenario_.sequences);
  }

  double timing(int reach, int checked) {
    const double context = 1 + 0.5 * places_[0].tokens / scenario_.request_tokens;
    const bool new_shape = shapes_.emplace(reach, (checked + scenario_.sequences - 1) / scenario_.sequences).second;
    stalled_ = uniform() < (stalled_ ? 0.3 : 0.02);
    const double accident = new_shape || stalled_ ? 2 + 10 * uniform() : 1;
    return 0.005 * cost(reach, checked) * context * (0.8 + 0.4 * uniform()) * accident;
  }

  Scenario scenario_;
  DraftPolicy policy_;
  std::mt19937 random_;
  std::vector<Place> places_;
  std::set<std::pair<int, int>> shapes_;
  int step_ = 0;
  bool stalled_ = false;
};

double best_fixed_speed_up(const Scenario& scenario, int steps) {
  double best = 1;
  for (int length = 1; length <= kLongestSimulated; ++length) {
    const DraftPolicy::Limits limits{.most_tokens = length, .most_rows = kAdaptiveLimits.most_rows, .fixed = true};
    best = std::max(best, Simulation(scenario, limits).run(steps).speed_up);
  }
  return best;
}

double adaptive_speed_up(const Scenario& scenario, int steps) {
  return Simulation(scenario, kAdaptiveLimits).run(steps).speed_up;
}

/// Calls `check` for each kind of drafter.
void for_each_drafter(const std::function<void(const SimulatedDrafter&)>& check) {
  for (const SimulatedDrafter& drafter : {kLikeNgrams, kLikeAModel, kLikeAHead}) {
    SCOPED_TRACE(testing::Message() << "a drafter whose tokens cost " << drafter.each_token);
    check(drafter);
  }
}

TEST(DraftPolicy, ComesCloseToTheBestFixedLength) {
  for_each_drafter([](const SimulatedDrafter& drafter) {
    double sum = 0;
    unsigned cases = 0;
    for (const SimulatedDevice& device : {kLikeACpu, kLikeAGpu, kBoundByRows}) {
      for (const int sequences : {1, 6}) {
        for (const double rate : {0.3, 0.6, 0.9}) {
          const Scenario scenario{device, drafter, sequences, steady(rate), 300, true, ++cases};
          const double share = adaptive_speed_up(scenario, 800) / best_fixed_speed_up(scenario, 100);
          EXPECT_GT(share, 0.9) << sequences << " sequences, " << rate << " pass, a row costs " << device.each_row;
          sum += share;
        }
      }
    }
    EXPECT_GT(sum / cases, 0.96);
  });
}

TEST(DraftPolicy, AUselessDrafterCostsLittleAndLaterRequestsKnowIt) {
  for_each_drafter([](const SimulatedDrafter& drafter) {
    for (const SimulatedDevice& device : {kLikeACpu, kLikeAGpu}) {
      for (const bool has_clock : {true, false}) {
        Simulation simulation({device, drafter, 1, steady(0), 64, has_clock}, kAdaptiveLimits);
        EXPECT_GT(simulation.run(64).speed_up, 0.95);
        EXPECT_GT(simulation.run(64).speed_up, 0.98);
        EXPECT_GT(simulation.run(1000).speed_up, 0.98);
      }
    }
  });
}

TEST(DraftPolicy, StopsAskingADrafterThatHasNothing) {
  const auto nothing = [](int, int, int) { return Odds{.passes = 0, .claimed = 0}; };
  EXPECT_GT(adaptive_speed_up({kLikeAGpu, kLikeNgrams, 1, nothing}, 2000), 0.99);
}

TEST(DraftPolicy, RecoversWhenDraftsBecomeGood) {
  for_each_drafter([](const SimulatedDrafter& drafter) {
    const auto odds = [](int, int step, int) { return Odds{.passes = step < 1000 ? 0 : 0.9, .claimed = 0.7}; };
    Simulation simulation({kLikeACpu, drafter, 1, odds, 100000}, kAdaptiveLimits);
    simulation.run(1100);
    EXPECT_GT(simulation.run(300).speed_up, 0.9 * best_fixed_speed_up({kLikeACpu, drafter, 1, steady(0.9)}, 300));
  });
}

TEST(DraftPolicy, ALargeBatchDraftsOnlyWhereRowsAreFree) {
  Simulation dear({kBoundByRows, kLikeNgrams, 48, steady(0.7)}, kAdaptiveLimits);
  dear.run(100);
  EXPECT_GT(dear.run(600).speed_up, 0.98);
  const Scenario cheap{kLikeAGpu, kLikeNgrams, 48, steady(0.7)};
  EXPECT_GT(adaptive_speed_up(cheap, 400), 0.9 * best_fixed_speed_up(cheap, 20));
}

TEST(DraftPolicy, ABadSequenceLeavesItsNeighboursDraftsLong) {
  const auto odds = [](int sequence, int, int) { return Odds{.passes = sequence == 0 ? 0.95 : 0.05, .claimed = 0.7}; };
  for (const SimulatedDrafter& drafter : {kLikeNgrams, SimulatedDrafter{.each_token = 0.01, .late = true}}) {
    const auto lengths = Simulation({kLikeACpu, drafter, 4, odds, 2000}, kAdaptiveLimits).run(400).lengths;
    EXPECT_GT(lengths[0], 5);
    for (int sequence = 1; sequence < 4; ++sequence) EXPECT_LT(lengths[sequence], 1);
  }
}

TEST(DraftPolicy, ChancesBeatEveryFixedLength) {
  const auto odds = [](int sequence, int step, int) { return Odds{.passes = (step + sequence) % 4 == 0 ? 0.95 : 0.1}; };
  const Scenario scenario{kLikeACpu, kLikeNgrams, 4, odds};
  EXPECT_GT(adaptive_speed_up(scenario, 600), 1.2 * best_fixed_speed_up(scenario, 100));
}

TEST(DraftPolicy, WithoutAClockLengthsFallAsTheBatchGrows) {
  const auto length = [](int sequences) {
    Simulation simulation({kLikeACpu, kLikeAModel, sequences, steady(0.7), 300, false}, kAdaptiveLimits);
    return simulation.run(150).lengths[0];
  };
  EXPECT_GT(length(1), 3);
  EXPECT_LT(length(16), 3);
  EXPECT_LT(length(256), 0.2);
}

/// The lengths that are left of drafts with these lengths, after one step's planning.
std::vector<int> trimmed_lengths(DraftPolicy& policy, std::vector<int> lengths) {
  const Acceptance acceptance;
  std::vector<Draft> drafts(lengths.size());
  std::vector<DraftPolicy::Candidate> batch;
  for (size_t i = 0; i < lengths.size(); ++i) {
    drafts[i].tokens.resize(lengths[i]);
    batch.push_back({&acceptance, &drafts[i]});
  }
  policy.reach(batch);
  policy.trim(batch);
  std::ranges::transform(drafts, lengths.begin(), &Draft::size);
  return lengths;
}

TEST(DraftPolicy, FixedDraftsAreCutEvenlyAndOnlyForRoom) {
  DraftPolicy policy({.most_tokens = 5, .most_rows = 14, .fixed = true});
  EXPECT_EQ(trimmed_lengths(policy, {5, 5}), (std::vector{5, 5}));
  EXPECT_EQ(trimmed_lengths(policy, {5, 1, 5, 5}), (std::vector{3, 1, 3, 3}));
  const Scenario useless{kBoundByRows, kLikeAModel, 1, steady(0)};
  EXPECT_NEAR(Simulation(useless, {.most_tokens = 5, .most_rows = 14, .fixed = true}).run(50).lengths[0], 5, 1e-9);
}

TEST(DraftPolicy, NeverPlansMoreRowsThanThereAre) {
  std::mt19937 random(3);
  for (int round = 0; round < 200; ++round) {
    const DraftPolicy::Limits limits{.most_tokens = 1 + static_cast<int>(random() % 15),
                                     .most_rows = 1 + static_cast<int>(random() % 40),
                                     .fixed = round % 2 == 0};
    DraftPolicy policy(limits);
    for (int step = 0; step < 20; ++step) {
      const int sequences = 1 + static_cast<int>(random() % 20);
      int checked = 0;
      for (const int length : trimmed_lengths(policy, std::vector(sequences, limits.most_tokens))) checked += length;
      ASSERT_LE(checked, std::max(0, limits.most_rows - sequences));
    }
    const Acceptance acceptance;
    EXPECT_EQ(policy.reach(std::vector(limits.most_rows, DraftPolicy::Candidate{&acceptance, nullptr})), 0);
  }
}

}  // namespace
}  // namespace replisome::engine
