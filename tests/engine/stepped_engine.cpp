#include "tests/engine/stepped_engine.h"

#include <stdexcept>

namespace replisome::engine {
namespace {

constexpr int kMostTurns = 100000;

EngineOptions without_threads(EngineOptions options) {
  options.own_thread = false;
  options.threads = 1;
  return options;
}

void note_event(Watched& watched, const Event& event) {
  if (watched.done) throw std::logic_error("an event came after the last");
  if (const auto* token = std::get_if<TokenEvent>(&event)) {
    if (watched.halts > 0) throw std::logic_error("a token came after Halted");
    watched.answer = joined(std::move(watched.answer), {{token->token.id},
                                                        {token->token.logprob},
                                                        {token->position},
                                                        token->token.logits,
                                                        token->text,
                                                        token->finish});
    watched.cached_tokens = token->cached_tokens;
    watched.done = token->finish.has_value();
  } else if (const auto* scores = std::get_if<ScoreChunk>(&event)) {
    watched.scores.insert(watched.scores.end(), scores->logprobs.begin(), scores->logprobs.end());
  } else if (const auto* read = std::get_if<ReadDone>(&event)) {
    watched.cached_tokens = read->cached_tokens;
    watched.done = true;
  } else if (const auto* manifest = std::get_if<StateManifest>(&event)) {
    watched.shipment.manifest = *manifest;
  } else if (const auto* piece = std::get_if<StatePiece>(&event)) {
    watched.shipment.pieces.emplace_back(piece->header, std::vector(piece->bytes.begin(), piece->bytes.end()));
  } else if (const auto* prefilled = std::get_if<Prefilled>(&event)) {
    watched.shipment.first = prefilled->first;
    watched.cached_tokens = prefilled->cached_tokens;
    watched.done = true;
  } else if (const auto* reserved = std::get_if<Reserved>(&event)) {
    watched.room = reserved->room;
  } else if (std::holds_alternative<Halted>(event)) {
    ++watched.halts;
  } else {
    watched.answer.failure = std::get<Failure>(event).message;
    watched.done = true;
  }
}

Watch watch_job(const std::function<JobId(OnEvent)>& submit) {
  auto watch = std::make_shared<Watched>();
  watch->id = submit([watch](const Event& event) { note_event(*watch, event); });
  return watch;
}

}  // namespace

SteppedEngine::SteppedEngine(EngineOptions options) : engine_(without_threads(std::move(options))) {}

Watch SteppedEngine::generate(Job job) {
  return watch_job([&](OnEvent on_event) { return engine_.generate(std::move(job), std::move(on_event)); });
}

Watch SteppedEngine::prefill(Job job) {
  return watch_job([&](OnEvent on_event) { return engine_.prefill(std::move(job), std::move(on_event)); });
}

Watch SteppedEngine::reserve(Job job) {
  return watch_job([&](OnEvent on_event) { return engine_.reserve(std::move(job), std::move(on_event)); });
}

Watch SteppedEngine::score(ReadRequest request, uint64_t flow) {
  request.logprobs = true;
  ReadJob job = engine_.prepare_read(std::move(request));
  job.flow = flow;
  return watch_job([&](OnEvent on_event) { return engine_.read(std::move(job), std::move(on_event)); });
}

Watch SteppedEngine::hand_over(const Watch& halted, const std::string& receivers_drafter) {
  return watch_job([&](OnEvent on_event) {
    engine_.hand_over(halted->id, std::move(on_event), receivers_drafter);
    return halted->id;
  });
}

void SteppedEngine::resume(const Watch& reserved, const Shipment& shipment) {
  shipment.unload(*reserved->room);
  reserved->room.reset();
  engine_.resume(reserved->id, shipment.first);
}

void SteppedEngine::settle() {
  for (int turns = 0; turn(); ++turns) {
    if (turns == kMostTurns) throw std::runtime_error("the engine never comes to rest");
  }
}

int SteppedEngine::turns_until(const std::function<bool()>& condition) {
  int turns = 0;
  for (bool busy = true; !condition(); ++turns) {
    busy = busy || engine_.load().working;  // the condition may have given it a command
    if (!busy || turns == kMostTurns) throw std::runtime_error(busy ? "it never happens" : "the engine is at rest");
    busy = turn();
  }
  return turns;
}

bool SteppedEngine::empty() const {
  const EngineLoad load = engine_.load();
  return load.running + load.waiting + load.pages_in_use + load.slots_in_use == 0 && !load.working;
}

EngineOptions small_engine(int max_batch, int prefill_chunk, int pages) {
  static const ModelInfo kInfo = Engine(without_threads(options_for("tiny-ecoli"))).info();
  EngineOptions options = options_for("tiny-ecoli");
  options.max_batch = max_batch;
  options.prefill_chunk = prefill_chunk;
  if (pages * kInfo.page_bytes < 2 * max_batch * kInfo.slot_bytes) throw std::logic_error("too few pages");
  options.cache_bytes = 2 * max_batch * kInfo.slot_bytes + pages * kInfo.page_bytes;
  return options;
}

Answer joined(Answer start, const Answer& rest) {
  const auto append = [](auto& to, const auto& more) { to.insert(to.end(), more.begin(), more.end()); };
  append(start.ids, rest.ids);
  append(start.logprobs, rest.logprobs);
  append(start.positions, rest.positions);
  append(start.logits, rest.logits);
  start.text += rest.text;
  start.failure += rest.failure;
  start.finish = rest.finish;
  return start;
}

}  // namespace replisome::engine
