#include "actors/decode_worker.h"

#include <algorithm>

#include "actors/candidates.h"
#include "engine/text/tokenizer.h"

namespace replisome::actors {

DecodeWorker::DecodeWorker(const WorkerParts& parts, int64_t local_prefill_max)
    : Worker(wire::Role::kDecode, parts),
      receiver_(std::make_shared<StateReceiver>(parts.surroundings.patience, parts.post, parts.surroundings.now)),
      local_prefill_max_(local_prefill_max) {}

void DecodeWorker::tick() {
  Worker::tick();
  for (const TransferFailed& expired : receiver_->tick()) fail(expired);
}

Worker::Inlet DecodeWorker::handoff_inlet() const {
  return [receiver = receiver_, take_others = Worker::handoff_inlet()](wire::NetworkEvent event) {
    const auto* received = std::get_if<wire::Received>(&event);
    if (received == nullptr || !receiver->receive(received->message)) take_others(std::move(event));
  };
}

void DecodeWorker::take_order(const wire::Peer& from, wire::Message message) {
  if (auto* order = std::get_if<wire::Decode>(&message)) {
    begin({from, order->id, order->attempt, std::move(order->terms)}, [&](Task& task) { return start(task, *order); });
  } else if (const auto* taken = std::get_if<wire::Taken>(&message)) {
    const Task* task = find(from, taken->request);
    if (task == nullptr || !task->job || task->terms.window == 0) return;
    engine().allow(*task->job, int64_t{static_cast<uint32_t>(taken->messages)} + task->terms.window);
  } else if (const auto* halt = std::get_if<wire::Halt>(&message)) {
    if (Task* task = find(from, halt->request)) this->halt(*task);
  } else if (const auto* move = std::get_if<wire::Prefill>(&message)) {
    Task* task = find(from, move->halted);
    if (task != nullptr && task->phase == Phase::kHalted && find(from, move->id) == nullptr) hand_over(*task, *move);
  }
}

engine::JobId DecodeWorker::start(Task& task, wire::Decode& order) {
  task.top_logprobs = order.request.top_logprobs;
  task.returns_logits = order.request.return_logits;
  engine::Job job = engine().prepare(for_engine(std::move(order.request)), std::move(order.delivered.tokens));
  job.flow = task.terms.group;
  if (task.terms.window > 0) job.allowed = task.terms.window;
  outbox().send(task.coordinator, wire::Admitted{task.request, std::ssize(job.prompt)});
  if (order.moves || (order.may_hand_off && !prefills_in_place(job))) {
    return engine().reserve(std::move(job), events_of(task));
  }
  return engine().generate(std::move(job), events_of(task));
}

bool DecodeWorker::prefills_in_place(const engine::Job& job) const {
  if (local_prefill_max_ == 0) return false;
  const int64_t excess = std::ssize(job.prompt) + std::ssize(job.generated) - local_prefill_max_;
  return excess <= 0 || engine().cached_tokens(job) >= excess;
}

void DecodeWorker::take_event(Task& task, engine::Event& event) {
  if (auto* token = std::get_if<engine::TokenEvent>(&event)) {
    emit(task, std::move(*token));
  } else if (auto* reserved = std::get_if<engine::Reserved>(&event)) {
    const wire::TransferId transfer{task.ticket, task.attempt};
    receiver_->expect(transfer, std::move(reserved->room));
    outbox().send(task.coordinator, wire::Reserved{task.request, transfer});
  } else if (std::holds_alternative<engine::Halted>(event)) {
    task.phase = Phase::kHalted;
    halt(task);
  }
}

void DecodeWorker::take_arrival(const TransferArrived& arrived) {
  Task* task = find(arrived.ticket);
  if (task == nullptr) return;
  task->cached_tokens = arrived.cached_tokens;
  count_handoff(arrived.bytes);
  observer().on_state_received(arrived.bytes, arrived.duration);
  engine().resume(*task->job, arrived.first);
}

void DecodeWorker::emit(Task& task, engine::TokenEvent event) {
  wire::Finish finish = wire::Finish::kNone;
  if (event.finish) finish = *event.finish == engine::FinishReason::kStop ? wire::Finish::kStop : wire::Finish::kLength;
  ++task.parts;
  wire::Token token{task.request, event.position, event.token.id, event.token.logprob, std::move(event.text), finish};
  token.cached_tokens = std::max(task.cached_tokens, event.cached_tokens);
  if (const auto& share = event.speculation) token.speculation = {share->drafted, share->accepted, share->relaxed};
  if (task.top_logprobs > 0) {
    token.candidates = candidates_of(event.token.logits, {token.id, token.logprob}, task.top_logprobs);
    for (wire::Candidate& candidate : token.candidates) candidate.bytes = engine().tokenizer().bytes_of(candidate.id);
  }
  if (task.returns_logits) token.logits = std::move(event.token.logits);
  outbox().add(task.coordinator, std::move(token));
  if (event.finish) {
    task.job.reset();
    end(task.ticket);
  }
}

/// The coordinator asks again until it has heard the answer.
void DecodeWorker::halt(Task& task) {
  if (task.phase == Phase::kHalted) {
    outbox().send(task.coordinator, wire::Halted{task.request});
  } else if (task.phase == Phase::kComputing && task.parts > 0) {
    task.phase = Phase::kHalting;
    engine().halt(*task.job);
  }
}

void DecodeWorker::hand_over(Task& task, const wire::Prefill& order) {
  rename(task, order.id);
  try {
    send_state(task, order);
    engine().hand_over(*task.job, events_of(task), order.receivers_drafter);
  } catch (const std::invalid_argument& error) {
    fail(task.ticket, wire::Fault::kWorkerFailure, error.what());
  }
}

}  // namespace replisome::actors
