#include "tests/engine/jobs.h"

#include <chrono>
#include <thread>

#include "tests/support/fixtures.h"

namespace replisome::engine {

OnEvent Inbox::callback() const {
  return [queue = queue_](Event event) {
    const std::lock_guard lock(queue->mutex);
    queue->events.push_back(std::move(event));
    queue->filled.notify_all();
  };
}

Event Inbox::next() const {
  std::unique_lock lock(queue_->mutex);
  if (!queue_->filled.wait_for(lock, std::chrono::minutes(1), [&] { return !queue_->events.empty(); })) {
    throw std::runtime_error("the engine sent no event");
  }
  Event event = std::move(queue_->events.front());
  queue_->events.pop_front();
  return event;
}

bool Inbox::empty() const {
  const std::lock_guard lock(queue_->mutex);
  return queue_->events.empty();
}

void Shipment::unload(Reservation& room) const {
  room.open(manifest);
  for (const auto& [header, bytes] : pieces) room.write(header, bytes);
}

EngineOptions options_for(const std::string& fixture) {
  return {.model = testing::fixtures_folder() + "/" + fixture,
          .device = Device::kCpu,
          .threads = 2,
          .cache_bytes = 64 << 20,
          .prefix_cache = false,
          .poison_freed_state = true};
}

EngineOptions in_fp32(const std::string& fixture) {
  EngineOptions options = options_for(fixture);
  options.precision = Precision::kFp32;
  options.prefill_chunk = 100;
  return options;
}

std::string dna(size_t length, size_t offset) {
  static const std::string kGenome = testing::read_fixture("tiny-ecoli").sequences.at("long").text;
  return kGenome.substr(offset, length);
}

Answer read_answer(const Inbox& inbox, Cached* cached) {
  Answer answer;
  while (!answer.finish && answer.failure.empty()) {
    const Event event = inbox.next();
    if (const auto* failure = std::get_if<Failure>(&event)) {
      answer.failure = failure->message;
      continue;
    }
    const auto& token = std::get<TokenEvent>(event);
    answer.ids.push_back(token.token.id);
    answer.logprobs.push_back(token.token.logprob);
    answer.positions.push_back(token.position);
    answer.text += token.text;
    answer.finish = token.finish;
    answer.logits.insert(answer.logits.end(), token.token.logits.begin(), token.token.logits.end());
    if (token.finish && cached != nullptr) cached->push_back(token.cached_tokens);
  }
  return answer;
}

Answer generate(Engine& engine, const GenerateRequest& request) { return generate_together(engine, {request}).front(); }

std::vector<Answer> generate_together(Engine& engine, const std::vector<GenerateRequest>& requests, Cached* cached) {
  std::vector<Inbox> inboxes(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) engine.generate(engine.prepare(requests[i]), inboxes[i].callback());
  std::vector<Answer> answers;
  for (const Inbox& inbox : inboxes) answers.push_back(read_answer(inbox, cached));
  return answers;
}

ReadAnswer read_reading(const Inbox& inbox, Cached* cached) {
  ReadAnswer answer;
  const auto append = [](std::vector<float>& all, int64_t first, const std::vector<float>& values) {
    if (first != static_cast<int64_t>(all.size())) throw std::runtime_error("a chunk is out of order");
    if (values.size() * sizeof(float) > kMostChunkBytes) throw std::runtime_error("a chunk is too large");
    all.insert(all.end(), values.begin(), values.end());
  };
  for (;;) {
    const Event event = inbox.next();
    if (const auto* scores = std::get_if<ScoreChunk>(&event)) {
      append(answer.logprobs, scores->first_position - 1, scores->logprobs);
      answer.base_probs.insert(answer.base_probs.end(), scores->base_probs.begin(), scores->base_probs.end());
    } else if (const auto* rows = std::get_if<LayerChunk>(&event)) {
      append(answer.layers[rows->layer], rows->first_row * rows->width, rows->values);
    } else if (const auto* failure = std::get_if<Failure>(&event)) {
      answer.failure = failure->message;
      return answer;
    } else {
      if (cached != nullptr) cached->push_back(std::get<ReadDone>(event).cached_tokens);
      return answer;
    }
  }
}

ReadAnswer read(Engine& engine, const ReadRequest& request, Cached* cached) {
  return read_together(engine, {request}, cached).front();
}

std::vector<ReadAnswer> read_together(Engine& engine, const std::vector<ReadRequest>& requests, Cached* cached) {
  std::vector<Inbox> inboxes(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) engine.read(engine.prepare_read(requests[i]), inboxes[i].callback());
  std::vector<ReadAnswer> answers;
  for (const Inbox& inbox : inboxes) answers.push_back(read_reading(inbox, cached));
  return answers;
}

Shipment prefill(Engine& engine, const GenerateRequest& request) {
  const Inbox inbox;
  engine.prefill(engine.prepare_prefill(request), inbox.callback());
  Shipment shipment{.manifest = std::get<StateManifest>(inbox.next())};
  Event event = inbox.next();
  for (; std::holds_alternative<StatePiece>(event); event = inbox.next()) {
    const auto& piece = std::get<StatePiece>(event);
    shipment.pieces.emplace_back(piece.header, std::vector(piece.bytes.begin(), piece.bytes.end()));
    event = {};  // the next may wait for this one's release
  }
  shipment.first = std::get<Prefilled>(event).first;
  shipment.cached_tokens = std::get<Prefilled>(event).cached_tokens;
  return shipment;
}

Answer continue_from(Engine& engine, const GenerateRequest& request, const Shipment& shipment) {
  const Inbox inbox;
  const JobId job = engine.reserve(engine.prepare(request), inbox.callback());
  shipment.unload(*std::get<Reserved>(inbox.next()).room);
  engine.resume(job, shipment.first);
  return read_answer(inbox);
}

bool becomes_idle(const Engine& engine) {
  for (int tries = 0; tries < 60000; ++tries) {
    const EngineLoad load = engine.load();
    if (load.running + load.waiting + load.pages_in_use + load.slots_in_use == 0) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

}  // namespace replisome::engine
