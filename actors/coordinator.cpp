#include "actors/coordinator.h"

#include <fmt/format.h>

namespace replisome::actors {

Coordinator::Coordinator(wire::Network& network, wire::Patience patience, CoordinatorLimits limits)
    : network_(network), patience_(patience), limits_(limits) {}

void Coordinator::handle(Input input) {
  auto& event = std::get<wire::NetworkEvent>(input);
  if (const auto* lost = std::get_if<wire::Lost>(&event)) {
    drop(lost->peer, lost->reason);
  } else if (auto* received = std::get_if<wire::Received>(&event)) {
    if (Roster::Member* member = roster_.find(received->from)) member->silent_heartbeats = 0;
    if (const auto client = clients_.find(received->from); client != clients_.end()) {
      client->second.silent_heartbeats = 0;
    }
    std::visit([&](auto& message) { take(received->from, std::move(message)); }, received->message);
  }
}

void Coordinator::take(const Peer& from, wire::Generate generate) {
  ClientSession& client = client_at(from);
  if (client.requests.contains(generate.id)) {
    network_.send(from, wire::Refused{fmt::format("the request id {} is in use", generate.id)});
    return;
  }
  if (auto refusal = refusal_of(generate)) {
    network_.send(from, std::move(*refusal));
    return;
  }
  const wire::RequestId id = next_id_++;
  client.requests[generate.id] = id;
  prompt_bytes_ += wire::bytes_of(generate.request);
  LiveRequest& live = requests_[id];
  live = {id, from, generate.id, std::move(generate.request), *roster_.assign(wire::Role::kDecode)};
  order_decode(live, roster_.offers(wire::Role::kPrefill, &roster_.find(live.decoder)->worker.model));
}

std::optional<wire::Failed> Coordinator::refusal_of(const wire::Generate& generate) const {
  if (auto limit = wire::past_limits(generate.request)) {
    return wire::Failed{generate.id, wire::Fault::kInvalidRequest, std::move(*limit)};
  }
  if (!ready()) {
    return wire::Failed{generate.id, wire::Fault::kUnavailable,
                        "no healthy decode worker is registered with the coordinator"};
  }
  if (requests_.size() >= limits_.requests) {
    return wire::Failed{
        generate.id, wire::Fault::kOverloaded,
        fmt::format("the coordinator is overloaded: it holds its limit of {} requests", limits_.requests)};
  }
  if (prompt_bytes_ + wire::bytes_of(generate.request) > limits_.prompt_bytes) {
    return wire::Failed{
        generate.id, wire::Fault::kOverloaded,
        fmt::format("the coordinator is overloaded: its prompts would pass {} bytes", limits_.prompt_bytes)};
  }
  return std::nullopt;
}

void Coordinator::take(const Peer& from, wire::Cancel cancel) {
  const ClientSession& client = client_at(from);
  if (const auto id = client.requests.find(cancel.request); id != client.requests.end()) {
    this->cancel(requests_.at(id->second));
  }
}

void Coordinator::take(const Peer& from, wire::Admitted admitted) {
  LiveRequest* live = decoded_by(from, admitted.request);
  if (live != nullptr && live->relayed == 0) live->prompt_tokens = admitted.prompt_tokens;
}

void Coordinator::take(const Peer& from, wire::Reserved reserved) {
  LiveRequest* live = decoded_by(from, reserved.request);
  if (live == nullptr || live->handed_off || reserved.transfer.attempt != live->attempt) return;
  const wire::Worker& decoder = roster_.find(from)->worker;
  live->prefiller = roster_.assign(wire::Role::kPrefill, &decoder.model);
  if (!live->prefiller) {  // the last one left while the request waited for room
    order_decode(*live, false);
    return;
  }
  live->handed_off = true;
  network_.send(*live->prefiller,
                wire::Prefill{live->id, reserved.transfer, decoder.id, decoder.address, live->request});
}

void Coordinator::take(const Peer& from, wire::Tokens tokens) {
  for (wire::Token& token : tokens.tokens) {
    if (LiveRequest* live = decoded_by(from, token.request)) relay(*live, std::move(token));
  }
}

void Coordinator::take(const Peer& from, wire::Failed failed) {
  const auto found = requests_.find(failed.request);
  if (found == requests_.end()) return;
  LiveRequest& live = found->second;
  if (from != live.decoder && from != live.prefiller) return;
  if (failed.fault != wire::Fault::kInvalidRequest) {
    failed.message = fmt::format("{} failed the request: {}", name_of(roster_.find(from)->worker), failed.message);
  }
  fail(live, failed.fault, std::move(failed.message));
}

Coordinator::LiveRequest* Coordinator::decoded_by(const Peer& worker, wire::RequestId id) {
  const auto found = requests_.find(id);
  return found != requests_.end() && found->second.decoder == worker ? &found->second : nullptr;
}

void Coordinator::order_decode(LiveRequest& live, bool may_hand_off) {
  network_.send(live.decoder, wire::Decode{live.id, ++live.attempt, may_hand_off, live.request});
}

void Coordinator::relay(LiveRequest& live, wire::Token token) {
  const int64_t expected = live.prompt_tokens + live.relayed;
  if (token.position < expected) return;
  const wire::Worker& decoder = roster_.find(live.decoder)->worker;
  if (token.position > expected) {
    fail(live, wire::Fault::kWorkerFailure,
         fmt::format("{} sent position {} before position {}", name_of(decoder), token.position, expected));
    return;
  }
  dismiss_prefiller(live);
  ++live.relayed;
  const wire::Finish finish = token.finish;
  token.request = live.client_id;
  wire::Tokens relayed;
  relayed.tokens.push_back(std::move(token));
  network_.send(live.client, std::move(relayed));
  if (finish == wire::Finish::kNone) return;
  network_.send(live.client, wire::Finished{live.client_id, finish, live.prompt_tokens, live.relayed, live.handed_off,
                                            decoder.model});
  forget(live);
}

void Coordinator::dismiss_prefiller(LiveRequest& live) {
  if (!live.prefiller) return;
  network_.send(*live.prefiller, wire::Cancel{live.id});
  roster_.release(*live.prefiller);
  live.prefiller.reset();
}

void Coordinator::fail(LiveRequest& live, wire::Fault fault, std::string message) {
  network_.send(live.client, wire::Failed{live.client_id, fault, std::move(message)});
  cancel(live);
}

void Coordinator::cancel(LiveRequest& live) {
  network_.send(live.decoder, wire::Cancel{live.id});
  dismiss_prefiller(live);
  forget(live);
}

void Coordinator::forget(LiveRequest& live) {
  roster_.release(live.decoder);
  clients_.at(live.client).requests.erase(live.client_id);
  prompt_bytes_ -= wire::bytes_of(live.request);
  requests_.erase(requests_.find(live.id));
}

}  // namespace replisome::actors
