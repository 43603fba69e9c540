// The scheduler's choice of what runs next.
#include <algorithm>
#include <utility>

#include "engine/scheduler/scheduler.h"

namespace replisome::engine {

const Step& Scheduler::plan(Clock::time_point now) {
  now_ = now;
  step_.clear();
  if (speculator_ != nullptr && speculator_->awaits_results()) return step_;
  review_pauses();
  for (auto job = running_.begin(); job != running_.end(); ++job) {  // make_room() erases other entries only
    Sequence& sequence = *job->second;
    const bool has_room = sequence.fully_planned() || sequence.paused() || make_room(sequence);
    if (!has_room && !uncommitted_.empty()) return step_;  // room is taken back only from a device at rest
  }
  if (!admit()) return step_;

  choose_batch(running_, waiting_, model_, tickets_, batch_);
  drop_what_cannot_be_listed();
  if (batch_.empty() || (speculator_ != nullptr && !speculator_->ready_for(batch_))) return step_;

  std::vector<Part>& parts = uncommitted_.emplace_back();
  parts.reserve(batch_.size());
  for (const BatchEntry& entry : batch_) {
    const SequencePtr& sequence = *entry.sequence;
    sequence->placed = ++tickets_;
    parts.push_back({.sequence = sequence, .entry = parts.size(), .origin = sharing_.restore_before(step_, *sequence)});
  }
  if (speculator_ != nullptr) {
    speculator_->draft(batch_, step_, now);
    for (Part& part : parts) part.draft = speculator_->take_draft(part.entry);
  }
  const bool checks = std::any_of(parts.begin(), parts.end(), [](const Part& part) { return part.draft.size() > 0; });
  for (Part& part : parts) add_to_step(part, batch_[part.entry].rows, checks);
  if (speculator_ != nullptr && speculator_->settings().has_head) let_head_follow(parts);
  return step_;
}

void Scheduler::drop_what_cannot_be_listed() {
  int listed = 0;
  auto kept = batch_.begin();
  for (const BatchEntry& entry : batch_) {
    const int pages = pages_for((*entry.sequence)->consumed + entry.rows);
    if (listed + pages > model_.step_pages) continue;
    listed += pages;
    *kept++ = entry;
  }
  batch_.erase(kept, batch_.end());
}

void Scheduler::review_pauses() {
  for (auto job = parked_readings_.begin(); job != parked_readings_.end();) unpark(parked_readings_, (job++)->first);
  any_stalled_ = false;
  for (auto job = running_.begin(); job != running_.end();) {
    const SequencePtr& sequence = (job++)->second;
    sequence->paused_since =
        sequence->paused() ? sequence->paused_since.value_or(now_) : std::optional<Clock::time_point>();
    any_stalled_ = any_stalled_ || has_stalled(*sequence);
    if (sequence->task == Task::kPrefill) send_state(SequencePtr(sequence));  // what the backlog held up
  }
}

void Scheduler::add_to_step(Part& part, int count, bool checks) {
  Sequence& sequence = *part.sequence;
  const int position = sequence.consumed;
  const int first_sample = static_cast<int>(step_.sampled_rows.size());
  const bool samples = !sequence.reader && position + count == sequence.planned_length();
  part.rows = {position, count, static_cast<int>(step_.tokens.size()), static_cast<int>(step_.scored_rows.size())};
  part.head_passes = step_.head_passes;
  if (checks) {
    step_.check(sequence.state, position, sequence.tokens.back(), part.draft.tokens, sequence.next_sampling());
  } else {
    const Token undrawn[] = {kernels::drawn_by(sequence.last_sample)};
    step_.add(sequence.state, position,
              sequence.drawing > 0 ? undrawn : std::span<const Token>(sequence.tokens).subspan(position, count),
              sequence.reader ? sequence.reader->blocks() : kAllBlocks);
    if (samples) step_.sample(static_cast<int>(step_.tokens.size()) - 1, sequence.next_sampling());
  }
  sequence.consumed += count;  // and more once a draft is accepted
  ++sequence.steps;
  part.snapshot = sharing_.capture_after(step_, sequence);
  part.drafter_position = sequence.drafting.position;

  if (sequence.reader) sequence.reader->ask(step_, part.rows, sequence.tokens);
  if (samples) {
    part.sample = sequence.last_sample = first_sample;
    step_.returns_logits = step_.returns_logits || sequence.request.return_logits;
    ++sequence.drawing;
  }
}

/// The head needs the state of whatever may be generated from: of a reading too, if it leaves snapshots.
void Scheduler::let_head_follow(std::span<const Part> parts) {
  const auto needs_it = [&](const Part& part) { return !part.sequence->reader || sharing_.gives(*part.sequence); };
  if (std::none_of(parts.begin(), parts.end(), needs_it)) return;
  for (const Part& part : parts) {
    const std::vector<Token>& known = part.sequence->tokens;
    const size_t end = part.rows.position + part.rows.count;
    for (size_t next = part.rows.position + 1; next < end; ++next) step_.next_tokens.push_back(known[next]);
    if (part.sample) {
      for (int row = 0; row <= part.draft.size(); ++row)
        step_.next_tokens.push_back(kernels::drawn_by(*part.sample + row));
    } else {
      step_.next_tokens.push_back(end < known.size() ? known[end] : 0);
    }
  }
}

}  // namespace replisome::engine
