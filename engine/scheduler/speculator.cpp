#include "engine/scheduler/speculator.h"

#include <algorithm>
#include <utility>

namespace replisome::engine {
namespace {

bool decodes(const BatchEntry& entry) {
  const Sequence& sequence = **entry.sequence;
  return sequence.task == Task::kGenerate && entry.rides && sequence.consumed > 0;
}

/// A step that accepts this many also draws the last token that the sequence may have for now.
int most_to_accept(const Sequence& sequence) {
  const int64_t left = std::min(sequence.request.max_new_tokens, sequence.allowed) -
                       (sequence.planned_length() - sequence.prompt_length);
  return static_cast<int>(std::min<int64_t>(left - 1, kernels::kWidestWindow));
}

/// Recurrent state cannot be trimmed, so it must not take in a token that ends the request, nor any after it. The
/// target draws such a token itself.
void cut_before_end(Draft& draft, const Sequence& sequence) {
  TextStream text = sequence.text;
  for (int index = 0; index < draft.size(); ++index) {
    const Token id = draft.tokens[index];
    if (id != kernels::kNoToken) text.push(id, false);
    if (id == kernels::kNoToken || text.met_end_token() || text.met_stop_string()) return draft.cut_to(index);
  }
}

}  // namespace

Speculator::Speculator(const Cache& cache, PrefixCache& room, std::unique_ptr<Drafter> drafter,
                       const Settings& settings)
    : backend_(cache.backend()),
      room_(room),
      drafter_(std::move(drafter)),
      settings_(settings),
      policy_(settings.limits) {}

bool Speculator::ready_for(std::span<const BatchEntry> batch) {
  if (!std::all_of(batch.begin(), batch.end(), decodes)) {
    reach_.reset();
    return true;
  }
  if (!reach_) {
    candidates_.clear();
    for (const BatchEntry& entry : batch) candidates_.push_back({&(*entry.sequence)->drafting.acceptance, nullptr});
    reach_ = policy_.reach(candidates_);
  }
  reach_ = std::min(*reach_, longest_draft(static_cast<int>(batch.size())));
  return reach_ == 0 || launched_.empty();
}

int Speculator::longest_draft(int sequences) const {
  int longest = sequences < settings_.limits.most_rows ? settings_.limits.most_tokens : 0;
  if (!backend_.replays_steps()) return longest;
  const int widest = settings_.limits.most_rows / backend_.padded_sequences(sequences);
  while (longest > 0 && padded_window(longest + 1) > widest) --longest;
  return longest;
}

/// How many of `rows` more after its last token it has pages for. It takes none that it would not come to need.
int Speculator::room_after(Sequence& sequence, int rows) {
  const int64_t last_needed = sequence.prompt_length + sequence.request.max_new_tokens - 1;
  room_.grow(sequence.state, static_cast<int>(std::min<int64_t>(sequence.length() + rows, last_needed)));
  return std::min(rows, sequence.pages_held() * kernels::kPageTokens - sequence.length());
}

void Speculator::list_requests(std::span<const BatchEntry> batch, int most) {
  requests_.clear();
  for (const BatchEntry& entry : batch) {
    Sequence& sequence = **entry.sequence;
    if (sequence.reader) continue;
    const int rows_end = sequence.consumed + entry.rows;
    requests_.push_back({.tokens = sequence.tokens,
                         .prompt_length = sequence.prompt_length,
                         .rows_end = rows_end,
                         .prompt_rows = rows_end <= sequence.starting_length ? entry.rows : 0,
                         .tokens_left = sequence.request.max_new_tokens - (sequence.length() - sequence.prompt_length),
                         .decodes_here = sequence.task == Task::kGenerate,
                         .sends_state = sequence.sends_drafter(),
                         .room = &sequence.state,
                         .state = &sequence.drafting,
                         .most = most > 0 ? room_after(sequence, std::min(most, most_to_accept(sequence))) : 0,
                         .sampling = sequence.next_sampling()});
  }
}

void Speculator::draft(std::span<const BatchEntry> batch, Step& step, Clock::time_point now) {
  const int sequences = static_cast<int>(batch.size());
  const std::optional<int> reach = std::exchange(reach_, {});
  int most = 0;
  if (reach && launched_.empty()) most = settings_.has_head ? longest_draft(sequences) : *reach;
  list_requests(batch, most);
  for (const StateCopy& copy : step.copies_before) backend_.queue_copy(copy.to, copy.from, copy.bytes);
  step.copied_before = true;
  drafter_->draft(requests_);

  const int checked = most > 0 ? choose_drafts(batch) : 0;
  checks_ = checked > 0;
  if (settings_.has_head && reach > 0) {
    step.head_passes = *reach;
    for (int entry = 0; entry < sequences; ++entry) {
      // The first pass stands on the last kept row, which may be that of the draft's last token.
      const int drafted = requests_[entry].draft.size();
      step.head_passes = room_after(**batch[entry].sequence, drafted + step.head_passes - 1) - drafted + 1;
    }
  }
  Launched& launched = launched_.emplace_back(Launched{.planned = now, .speculates = checks_ || step.head_passes > 0});
  if (reach) launched.cost = {sequences, settings_.has_head ? step.head_passes : *reach, checked};
}

/// Returns how many tokens they have.
int Speculator::choose_drafts(std::span<const BatchEntry> batch) {
  candidates_.clear();
  for (size_t entry = 0; entry < batch.size(); ++entry) {
    DraftRequest& request = requests_[entry];
    request.draft.cut_to(request.most);
    cut_before_end(request.draft, **batch[entry].sequence);
    candidates_.push_back({&request.state->acceptance, &request.draft});
  }
  policy_.trim(candidates_);
  int tokens = 0;
  for (const DraftRequest& request : requests_) tokens += request.draft.size();
  return tokens;
}

Draft Speculator::take_draft(size_t entry) { return checks_ ? std::move(requests_[entry].draft) : Draft{}; }

void Speculator::note_outcome(Sequence& sequence, const Draft& checked, int accepted) {
  policy_.note_outcome(sequence.drafting.acceptance, checked, accepted);
  ++drafts_;
  drafted_tokens_ += checked.size();
  accepted_tokens_ += accepted;
}

void Speculator::note_end(Clock::time_point now) {
  Launched& oldest = launched_.front();
  if (oldest.cost) {
    // A step that was queued behind another began when that one ended.
    oldest.cost->seconds = std::chrono::duration<double>(now - std::max(oldest.planned, last_end_)).count();
    policy_.note_cost(*oldest.cost);
  }
  last_end_ = now;
  launched_.pop_front();
}

void Speculator::add_to(EngineLoad& load) const {
  load.drafts += drafts_;
  load.drafted_tokens += drafted_tokens_;
  load.accepted_tokens += accepted_tokens_;
}

}  // namespace replisome::engine
