#include "engine/scheduler/scheduler.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/hash.h"
#include "engine/state/pieces.h"

namespace replisome::engine {

Scheduler::Scheduler(Cache& cache, const ModelInfo& model, int max_batch, int prefill_chunk,
                     std::vector<Delivery>& outbox)
    : cache_(cache), model_(model), max_batch_(max_batch), prefill_chunk_(prefill_chunk), outbox_(outbox) {}

void Scheduler::add(std::shared_ptr<Sequence> sequence) {
  if (sequence->task == Task::kPrefill) outbox_.push_back({sequence, manifest_of(*sequence)});
  const JobId job = sequence->id;
  waiting_[job] = std::move(sequence);
}

void Scheduler::resume(JobId job, SampledToken first) {
  const auto found = reserved_.find(job);
  if (found == reserved_.end()) return;
  const std::shared_ptr<Sequence> sequence = found->second;
  if (const std::string missing = sequence->incoming->missing(); !missing.empty()) {
    return finish(sequence, Failure{fmt::format("the transferred state lacks {}", missing)});
  }
  if (first.id < 0 || first.id >= model_.vocabulary || !std::isfinite(first.logprob)) {
    return finish(sequence, Failure{fmt::format("the transferred first token is not valid: id {}, log-probability {}",
                                                first.id, first.logprob)});
  }
  sequence->state = std::exchange(sequence->incoming, nullptr)->close();
  sequence->consumed = sequence->length();
  sequence->task = Task::kGenerate;
  running_.insert(reserved_.extract(found));
  deliver_token(sequence, first);
}

void Scheduler::cancel(JobId job) {
  for (Jobs* jobs : {&waiting_, &reserved_, &running_}) {
    if (const auto ended = jobs->extract(job)) {
      if (ended.mapped()->incoming) ended.mapped()->incoming->close();
      ended.mapped()->state = {};
    }
  }
}

void Scheduler::fail_all(const std::string& message) {
  planned_.clear();
  for (Jobs* jobs : {&waiting_, &reserved_, &running_}) {
    while (!jobs->empty()) finish(jobs->begin()->second, Failure{message});
  }
}

const Step& Scheduler::plan() {
  bool all_have_room = true;
  for (auto job = running_.begin(); job != running_.end(); ++job) {  // make_room() erases later entries only
    all_have_room = make_room(*job->second) && all_have_room;
  }
  if (all_have_room) admit();

  step_.clear();
  int chunk_left = prefill_chunk_;
  for (const auto& [job, sequence] : running_) {
    if (planned_.size() == max_batch_) break;
    if (static_cast<int>(sequence->state.pages.size()) < pages_for(sequence->length())) continue;
    const int pending = sequence->length() - sequence->consumed;
    const bool decoding = pending == 1 && sequence->length() > sequence->prompt_length;
    const int rows = decoding ? 1 : std::min(pending, chunk_left);
    if (rows == 0) continue;
    if (!decoding) chunk_left -= rows;
    step_.add(sequence->state, sequence->consumed, std::span(sequence->tokens).subspan(sequence->consumed, rows));
    if (rows == pending) step_.sample(static_cast<int>(step_.tokens.size()) - 1, sequence->next_sampling());
    planned_.push_back(sequence);
  }
  return step_;
}

/// False if only older jobs, reservations or transfers hold what it needs: it then sits out until they are done.
bool Scheduler::make_room(Sequence& sequence) {
  while (!cache_.grow(sequence.state, sequence.length())) {
    const auto youngest = std::prev(running_.end());
    if (youngest->first == sequence.id) return false;
    youngest->second->state = {};
    youngest->second->consumed = 0;
    waiting_.insert(running_.extract(youngest));
    ++preemptions_;
  }
  return true;
}

/// A job gets room for all its known tokens at once, so that no two prompts can starve each other halfway.
void Scheduler::admit() {
  while (!waiting_.empty()) {
    const std::shared_ptr<Sequence> sequence = waiting_.begin()->second;
    const bool reserving = sequence->task == Task::kReserve;
    if (!reserving && running_.size() >= max_batch_) return;
    if (!cache_.grow(sequence->state, sequence->length())) return;
    (reserving ? reserved_ : running_).insert(waiting_.extract(waiting_.begin()));
    if (reserving) {
      sequence->incoming =
          std::make_shared<IncomingState>(cache_, std::exchange(sequence->state, {}), manifest_of(*sequence));
      outbox_.push_back({sequence, Reserved{sequence->incoming}});
    }
  }
}

void Scheduler::commit(std::span<const kernels::Sample> samples) {
  auto sample = samples.begin();
  for (size_t i = 0; i < planned_.size(); ++i) {
    const std::shared_ptr<Sequence>& sequence = planned_[i];
    sequence->consumed += step_.spans[i].rows;
    if (sequence->task == Task::kPrefill) send_state(sequence);
    if (sequence->consumed < sequence->length()) continue;

    const SampledToken token{sample->token, sample->logprob};
    ++sample;
    if (token.id == kernels::kNoToken) {
      finish(sequence, Failure{fmt::format("the model's logits are not finite at position {}", sequence->length())});
    } else if (sequence->task == Task::kPrefill) {
      finish(sequence, Prefilled{token});
    } else {
      deliver_token(sequence, token);
    }
  }
  planned_.clear();
}

StateManifest Scheduler::manifest_of(const Sequence& sequence) const {
  return {.fingerprint = model_.fingerprint,
          .precision = model_.precision,
          .tokens = static_cast<uint32_t>(sequence.length()),
          .prompt_hash = hash_of<Token>(sequence.tokens),
          .layers = layer_states(cache_.layout())};
}

/// The pages that this chunk filled, and after the last chunk all the rest.
void Scheduler::send_state(const std::shared_ptr<Sequence>& sequence) {
  const auto send = [&](const std::vector<PieceHeader>& pieces) {
    for (const PieceHeader& piece : pieces) outbox_.push_back({sequence, read_piece(cache_, sequence->state, piece)});
  };
  const bool complete = sequence->consumed == sequence->length();
  const int ready = complete ? pages_for(sequence->consumed) : sequence->consumed / kernels::kPageTokens;
  while (sequence->pages_sent < ready) send(page_pieces(cache_.layout(), sequence->pages_sent++, sequence->length()));
  if (complete) send(slot_pieces(cache_.layout(), sequence->length()));
}

void Scheduler::deliver_token(const std::shared_ptr<Sequence>& sequence, SampledToken token) {
  TokenEvent event = sequence->append(token);
  if (event.finish) return finish(sequence, std::move(event));
  outbox_.push_back({sequence, std::move(event)});
}

void Scheduler::finish(std::shared_ptr<Sequence> sequence, Event last) {
  cancel(sequence->id);
  outbox_.push_back({std::move(sequence), std::move(last)});
}

}  // namespace replisome::engine
