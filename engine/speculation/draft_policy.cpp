#include "engine/speculation/draft_policy.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace replisome::engine {
namespace {

constexpr float kFirstRate = 0.5F;      // before any outcome
constexpr float kFirstWeight = 1;       // in tokens
constexpr float kEveryonesWeight = 4;   // in a sequence's estimate, in tokens
constexpr float kSequenceMemory = 24;   // steps
constexpr float kEveryonesMemory = 64;  // outcomes
constexpr float kOfferMemory = 32;      // steps
constexpr float kMostChance = 0.99F;
constexpr float kLeastGain = 0.02F;     // of a row
constexpr double kLeastSpeedUp = 1.02;  // of a step
constexpr double kCheapReach = 0.01;    // of a plain step, for each token

constexpr int kFirstProbeGap = 16;       // steps
constexpr double kShortestProbeGap = 4;  // for probes that cost next to nothing
constexpr int kLongestProbeGap = 1024;
constexpr double kProbeBudget = 0.005;  // of the time, in the long run
constexpr float kSurpriseMargin = 0.3F;

float promise(const Draft& draft, int depth) { return depth < std::ssize(draft.chances) ? draft.chances[depth] : 1; }

float faded_after(int64_t steps) { return std::exp(static_cast<float>(-steps) / kSequenceMemory); }

}  // namespace

DraftPolicy::DraftPolicy(const Limits& limits) : limits_(limits), probe_gap_(kFirstProbeGap) {
  limits_.most_tokens = std::min(limits.most_tokens, StepCosts::kMostTokens);
  everyone_.tried_ = kFirstWeight;
  everyone_.passed_ = everyone_.promised_ = kFirstWeight * kFirstRate;
}

int DraftPolicy::reach(std::span<const Candidate> batch) {
  const int sequences = static_cast<int>(batch.size());
  ++step_;
  reach_before_ = reach_;
  if (sequences == 0 || sequences >= limits_.most_rows || limits_.most_tokens <= 0) return reach_ = 0;
  if (limits_.fixed) return reach_ = limits_.most_tokens;
  if (costs_.needs_plain_step(sequences)) return reach_ = 0;

  reach_ = best_reach(batch);
  if (reach_ > 0) {
    probe_gap_ = std::max(kFirstProbeGap, probe_gap_ - probe_gap_ / 8);
  } else if (probe_is_due(sequences)) {
    reach_ = 1;
    probe_end_ = step_ + 2;
  }
  if (reach_ > 0) {
    idle_steps_ = 0;
    surprise_ = 0;
  }
  return reach_;
}

void DraftPolicy::trim(std::span<const Candidate> batch) {
  const int sequences = static_cast<int>(batch.size());
  if (sequences == 0) return;
  rows_.clear();
  for (int i = 0; i < sequences; ++i) {
    if (batch[i].draft == nullptr) continue;
    const Draft& draft = *batch[i].draft;
    if (draft.size() > 0) rated_ = !draft.chances.empty();
    const auto [rate, trust] = estimate(*batch[i].acceptance);
    float gain = 1;
    for (int depth = 0; depth < std::min(draft.size(), limits_.most_tokens); ++depth) {
      if (!limits_.fixed) gain *= std::min(kMostChance, rated_ ? trust * promise(draft, depth) : rate);
      rows_.push_back({gain, depth, i});
    }
  }
  rank_rows();

  int room = std::max(0, limits_.most_rows - sequences);
  const int worthwhile = limits_.fixed ? room : best_plan(sequences, reach_, limits_.most_tokens, 1).rows;
  int offers = 0;
  lengths_.assign(sequences, 0);
  for (int rank = 0; rank < std::ssize(rows_); ++rank) {
    const Row& row = rows_[rank];
    const bool kept = room > 0 && (rank < worthwhile || (row.depth == 0 && step_ < probe_end_));
    // A draft that its own chances rule out is as good as none.
    if (row.depth == 0 && (rank < worthwhile || !rated_)) ++offers;
    if (!kept) continue;
    ++lengths_[row.sequence];
    --room;
  }
  for (int i = 0; i < sequences; ++i) {
    if (batch[i].draft != nullptr) batch[i].draft->cut_to(lengths_[i]);
  }

  // A head has nothing yet in the first step that reaches.
  if (offers > 0 || (reach_ > 0 && reach_before_ > 0)) {
    offered_ += (static_cast<float>(offers) / static_cast<float>(sequences) - offered_) / kOfferMemory;
  }
}

void DraftPolicy::note_outcome(Acceptance& acceptance, const Draft& checked, int accepted) {
  const int tried = std::min(accepted + 1, checked.size());
  if (tried == 0) return;
  float promised = 0;
  for (int depth = 0; depth < tried; ++depth) promised += promise(checked, depth);
  surprise_ += (accepted > 0 ? 1.0F : 0.0F) - estimate(acceptance).rate - kSurpriseMargin;

  const auto add_to = [&](Acceptance& sums, float kept) {
    sums.tried_ = sums.tried_ * kept + static_cast<float>(tried);
    sums.promised_ = sums.promised_ * kept + promised;
    sums.passed_ = sums.passed_ * kept + static_cast<float>(accepted);
    sums.step_ = step_;
  };
  add_to(acceptance, faded_after(step_ - acceptance.step_));
  add_to(everyone_, 1 - 1 / kEveryonesMemory);
}

void DraftPolicy::note_cost(const Cost& cost) {
  if (cost.sequences > 0) costs_.note(cost.sequences, cost.reach, cost.checked, cost.seconds);
}

// A sequence that is left without drafts forgets why, and so is tried again.
DraftPolicy::Estimate DraftPolicy::estimate(const Acceptance& acceptance) const {
  const float own = faded_after(step_ - acceptance.step_);
  const float others = kEveryonesWeight / everyone_.tried_;
  const float passed = own * acceptance.passed_ + others * everyone_.passed_;
  return {.rate = std::min(kMostChance, passed / (own * acceptance.tried_ + kEveryonesWeight)),
          .trust = passed / std::max(kLeastGain, own * acceptance.promised_ + others * everyone_.promised_)};
}

// A draft's tokens stay in order, and equal drafts are cut evenly.
void DraftPolicy::rank_rows() {
  std::ranges::sort(rows_, [](const Row& a, const Row& b) {
    return a.gain != b.gain ? a.gain > b.gain : std::pair(a.depth, a.sequence) < std::pair(b.depth, b.sequence);
  });
}

DraftPolicy::Plan DraftPolicy::best_plan(int sequences, int reach, int depth, float share) const {
  const StepCosts::Curve curve = costs_.hoped_for(sequences, reach, depth);
  const double weight = double{share} / sequences;
  // At small batches some steps have all of their rows and the others none.
  const double busy = std::min(1.0, double{share} * sequences);
  const double idle_cost = (1 - busy) * curve.at(0);
  const double tokens_each_row = weight / busy;
  Plan best{.speed = 1 / curve.at(0)};
  int rows = 0;
  double gain = 0;
  for (const Row& row : rows_) {
    if (row.depth >= depth) continue;
    if (row.gain < kLeastGain || static_cast<float>(++rows) * share > limits_.most_rows - sequences) break;
    gain += row.gain;
    const double tokens = 1 + gain * weight;
    const double cost = idle_cost + busy * curve.at(rows * tokens_each_row);
    if (tokens > best.speed * cost) best = {rows, tokens / cost};
  }
  return best;
}

int DraftPolicy::best_reach(std::span<const Candidate> batch) {
  const int sequences = static_cast<int>(batch.size());
  rows_.clear();
  for (int i = 0; i < sequences; ++i) {
    const float rate = estimate(*batch[i].acceptance).rate;
    float gain = rate;
    for (int depth = 0; depth < limits_.most_tokens && gain >= kLeastGain; ++depth, gain *= rate) {
      rows_.push_back({gain, depth, i});
    }
  }
  rank_rows();

  int best = 0;
  double best_speed = kLeastSpeedUp * best_plan(sequences, 0, 0, 1).speed;
  for (int reach = 1; reach <= limits_.most_tokens; ++reach) {
    const Plan plan = best_plan(sequences, reach, reach, std::max(offered_, kLeastGain / 2));
    if (plan.rows == 0 || plan.speed <= best_speed) continue;
    best = reach;
    best_speed = plan.speed;
  }
  // Chances let trim() pick out the drafts that are far better than the average, if those may be long.
  if (best > 0 && rated_ && costs_.least_for_each_reached(sequences) < kCheapReach) return limits_.most_tokens;
  return best;
}

bool DraftPolicy::probe_is_due(int sequences) {
  if (surprise_ > 0) return true;  // the last one went well
  const double affordable_gap = (costs_.expected(sequences, 1, sequences) - 1) / kProbeBudget;
  if (++idle_steps_ < std::min<double>(probe_gap_, std::max(kShortestProbeGap, affordable_gap))) return false;
  probe_gap_ = std::min(2 * probe_gap_, kLongestProbeGap);
  return true;
}

}  // namespace replisome::engine
