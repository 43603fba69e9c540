#include "engine/speculation/model_drafter.h"

#include <algorithm>

namespace replisome::engine {
namespace {

/// One pass over this many tokens costs little more than one over a single token.
constexpr int kToleratedLag = 64;
/// A larger batch is bound by arithmetic, and so would pay in full for a drafter that keeps up and is not used.
constexpr size_t kMostIdleSequences = 4;
/// About how many tokens a drafter takes in, in the time that drafts save on one new token.
constexpr int kLagWorthATokenOnCpu = 8;
constexpr int kLagWorthATokenOnGpu = 256;

/// The step's last token may still be on the device.
int known_end(const DraftRequest& request) {
  return std::min(request.rows_end, static_cast<int>(request.tokens.size()));
}

int lag_of(const DraftRequest& request) { return known_end(request) - request.state->position; }

}  // namespace

ModelDrafter::ModelDrafter(Model& model, const Cache& cache, const StepLimits& limits, std::span<const Token, 4> bases,
                           std::byte* spare_slots)
    : cache_(cache), most_rows_(limits.rows), spare_slots_(spare_slots), runner_(model, cache, limits, bases) {}

void ModelDrafter::draft(std::span<DraftRequest> requests) {
  drafting_.clear();
  int drafting_rows = most_rows_;
  int patient_rows = most_rows_;  // a long lag is made up over several steps
  const int tolerated = std::min(kToleratedLag, most_rows_ / 2);
  const int64_t worth = cache_.backend().asynchronous() ? kLagWorthATokenOnGpu : kLagWorthATokenOnCpu;
  for (DraftRequest& request : requests) {
    const int lag = lag_of(request);
    if (request.sends_state) {
      catch_up(request, known_end(request));
    } else if (lag > request.prompt_rows + kToleratedLag + worth * request.tokens_left) {
      continue;
    } else if (request.most > 0 && lag <= drafting_rows) {
      drafting_rows -= lag;
      drafting_.push_back(&request);
    } else if (request.most > 0 || request.prompt_rows > 0 ||
               (lag >= tolerated && requests.size() <= kMostIdleSequences)) {
      const int rows = std::min(lag, request.prompt_rows + patient_rows);
      patient_rows -= std::max(rows - request.prompt_rows, 0);
      catch_up(request, request.state->position + rows);
    }
  }
  launch_catching_up();
  if (!drafting_.empty()) draft_together();
}

void ModelDrafter::catch_up(DraftRequest& request, int end) {
  while (request.state->position < end) {
    take_in(request, std::min(end - request.state->position, most_rows_ - static_cast<int>(step_.tokens.size())));
    if (std::ssize(step_.tokens) == most_rows_) launch_catching_up();
  }
}

void ModelDrafter::take_in(DraftRequest& request, int rows) {
  step_.add(*request.room, request.state->position, request.tokens.subspan(request.state->position, rows));
  request.state->position += rows;
}

/// Nobody needs its results, so only the pass before the last is waited for.
void ModelDrafter::launch_catching_up() {
  if (step_.spans.empty()) return;
  runner_.launch(step_);
  step_.clear();
  while (runner_.uncollected() > 2) runner_.collect();
}

/// The first pass takes in what is certain. The others take their tokens from the pass before on the device, and what
/// they do to the Hyena state is undone.
void ModelDrafter::draft_together() {
  while (runner_.uncollected() > 0) runner_.collect();
  std::stable_sort(drafting_.begin(), drafting_.end(), [](const auto* a, const auto* b) { return a->most > b->most; });
  const int passes = drafting_.front()->most;
  for (int pass = 0; pass < passes; ++pass) {
    for (int index = 0; index < std::ssize(drafting_) && drafting_[index]->most > pass; ++index) {
      DraftRequest& request = *drafting_[index];
      const std::span<std::byte> own = cache_.drafters_part(request.room->slot);
      std::byte* const spare = spare_slots_ + index * own.size();
      if (pass == 0) {
        take_in(request, lag_of(request));
        if (request.most > 1) step_.copies_after.push_back({spare, own.data(), own.size()});
      } else {
        const Token drawn[] = {kernels::drawn_by(index)};
        step_.add(*request.room, request.rows_end + pass - 1, drawn);
        if (request.most == pass + 1) step_.copies_after.push_back({own.data(), spare, own.size()});
      }
      sample_last_row(request, pass);
    }
    runner_.launch(step_);
    step_.clear();
  }
  for (int pass = 0; pass < passes; ++pass) {
    const std::vector<kernels::Sample> samples = runner_.collect().samples;
    for (size_t index = 0; index < samples.size(); ++index)
      drafting_[index]->draft.tokens.push_back(samples[index].token);
  }
}

void ModelDrafter::sample_last_row(const DraftRequest& request, int pass) {
  kernels::Sampling sampling = request.sampling;
  sampling.position += pass;
  step_.sample(static_cast<int>(step_.tokens.size()) - 1, sampling);
}

}  // namespace replisome::engine
