#include "kernels/check/commit_case.h"

#include <fmt/core.h>

#include <deque>

namespace replisome::kernels::check {
namespace {

/// A case's layers after the prompts. They lie side by side in each slot, as in a cache.
class HyenaLayers {
 public:
  HyenaLayers(const CommitCase& of, Backend& backend) : backend_(backend), arena_(backend) {
    std::vector<int> lengths = of.prompts;
    for (const CheckingStep& step : of.steps) {
      for (const HyenaTurn& turn : step.turns) lengths.at(turn.sequence) += turn.rows;
    }
    size_t slot_bytes = 0;
    for (const int taps : of.layers)
      slot_bytes += inputs_.emplace_back(taps, of.width, lengths, inputs_.size()).slot_bytes();
    StateView slots{arena_.room<std::byte>((lengths.size() + 1) * slot_bytes), slot_bytes};
    for (const HyenaCase& layer : inputs_) {
      runs_.emplace_back(backend, layer, slots);
      slots.first += layer.slot_bytes();
    }
    HyenaStep prompts;
    for (const int rows : of.prompts) prompts.push_back({static_cast<int>(prompts.size()), rows});
    for (HyenaRun& run : runs_) run.step(prompts);
  }

  void check_and_commit(const CheckingStep& step) {
    std::vector<HyenaOp> layers;
    for (HyenaRun& run : runs_) layers.push_back(run.check(step.turns, step.window));
    std::vector<Span> kept = arena_.read(layers.front().batch.spans, layers.front().batch.sequences);
    for (size_t i = 0; i < step.turns.size(); ++i) kept[i].rows = step.turns[i].rows;
    const Span* const spans = arena_.place(kept);
    for (HyenaOp& layer : layers) {
      layer.batch.spans = spans;
      layer.output = nullptr;
    }
    backend_.commit(layers);
  }

  void decode(const CheckingStep& step) {
    for (int row = 0; row < step.window; ++row) {
      HyenaStep turns;
      for (const HyenaTurn& turn : step.turns) {
        if (row < turn.rows) turns.push_back({turn.sequence, 1});
      }
      for (HyenaRun& run : runs_) run.step(turns);
    }
  }

  Results results() {
    arena_.check_sentinels();
    Results results;
    for (size_t layer = 0; layer < runs_.size(); ++layer) {
      for (auto& [name, values] : runs_[layer].results())
        results[fmt::format("{} {}", name, layer)] = std::move(values);
    }
    return results;
  }

 private:
  Backend& backend_;
  Arena arena_;
  std::deque<HyenaCase> inputs_;
  std::deque<HyenaRun> runs_;
};

}  // namespace

Results CommitCase::operator()(Backend& backend) const {
  HyenaLayers run(*this, backend);
  for (const CheckingStep& step : steps) run.check_and_commit(step);
  return run.results();
}

Results CommitCase::by_decoding(Backend& backend) const {
  HyenaLayers run(*this, backend);
  for (const CheckingStep& step : steps) run.decode(step);
  return run.results();
}

}  // namespace replisome::kernels::check
