// A generation's way through the coordinator: its state from a prefill worker or a draining one, and its tokens.
#include <algorithm>
#include <limits>
#include <utility>

#include "actors/coordinator.h"
#include "actors/log.h"

namespace replisome::actors {

void Coordinator::take(const Peer& from, const wire::Admitted& admitted) {
  LiveRequest* live = answered_by(from, admitted.request, RequestKind::kGeneration);
  if (live == nullptr || std::exchange(live->attempt->admitted, true)) return;
  live->prompt_tokens = std::clamp<int64_t>(admitted.prompt_tokens, 0, std::numeric_limits<int32_t>::max());
  live->accepted = true;
}

Need Coordinator::prefiller_for(const LiveRequest& live) const {
  return {.role = wire::Role::kPrefill,
          .revision = live.least_revision(),
          .pool = &live.model,
          .arithmetic = (live.terms.pool.arithmetic.empty() ? live.model : live.terms.pool).arithmetic,
          .avoided = live.avoided,
          .roll_call = live.roll_call};
}

void Coordinator::take(const Peer& from, wire::Reserved reserved) {
  LiveRequest* live = answered_by(from, reserved.request, RequestKind::kGeneration);
  if (live == nullptr || std::exchange(live->attempt->state_ordered, true)) return;
  std::optional<Order>& feeder = live->attempt->feeder;
  const wire::RequestId halted = feeder ? feeder->id : 0;
  const wire::Worker& decoder = roster_.find(from)->worker;
  Need need = prefiller_for(*live);
  need.drafter = decoder.drafter_fingerprint;
  if (feeder) {
    // A new id lets the worker's reports show whether this order has arrived.
    orders_.erase(halted);
    roster_.find(feeder->at.peer)->orders.erase(halted);
    feeder = open_order(*live, feeder->at);
  } else if (auto prefiller = roster_.assign(need, Measure::kTokens, live->outline)) {
    feeder = open_order(*live, std::move(*prefiller));
  } else {  // the last one left while the request waited for room
    cancel_attempt(*live);
    return dispatch(*live, false);
  }
  network_.send(feeder->at.peer,
                wire::Prefill{feeder->id, reserved.transfer, decoder.id, decoder.address, *live->generation(),
                              terms_for_worker(*live), live->delivered, halted, decoder.drafter_fingerprint});
}

void Coordinator::take(const Peer& from, wire::Tokens tokens) {
  const Time now = world_.now();
  const auto end = tokens.tokens.end();
  const auto ends_step = [](const wire::Token& token, const wire::Token& next) {
    return !token.has_follower() || token.request != next.request;
  };
  for (auto token = tokens.tokens.begin(); token != end;) {
    const auto last = std::min(std::adjacent_find(token, end, ends_step), end - 1);
    for (; token <= last; ++token) {
      if (LiveRequest* live = answered_by(from, token->request, RequestKind::kGeneration)) {
        relay(*live, std::move(*token), now, last - token);
      }
    }
  }
}

void Coordinator::relay(LiveRequest& live, wire::Token token, Time now, int64_t followers) {
  Attempt& attempt = *live.attempt;
  const Fit fit = attempt.admitted ? live.take(token) : Fit::kGap;
  if (fit == Fit::kGap) retry_after_gap(live);
  if (fit != Fit::kNext) return;
  if (attempt.feeder) {
    live.handed_off = true;
    cancel_order(*attempt.feeder);
    attempt.feeder.reset();
  }
  attempt.state_ordered = true;
  note_progress(live);

  if (live.delivered.tokens.size() == 1) {
    world_.observer->on_first_token(live.model.name, now - live.arrival);
    live.last_token = now;
  } else {
    // A step's tokens share its time. Else most gaps would be zero, and hide how long a token takes.
    const auto gap = (now - live.last_token) / (followers + 1);
    world_.observer->on_later_token(live.model.name, gap);
    live.last_token += gap;
  }
  // What a replay finds in a cache is no saving for the user.
  if (attempt.answerer.parts == live.delivered.tokens.size()) {
    live.cached_tokens = std::max(live.cached_tokens, token.cached_tokens);
  }
  ++live.relayed_tokens;
  if (token.finish != wire::Finish::kNone) {
    close_order(attempt.answerer);
    live.attempt.reset();
  }
  token.request = live.client_id;
  live.withheld.push_back(std::move(token));
  release_tokens(live);
}

void Coordinator::release_tokens(LiveRequest& live) {
  const auto has_room = [&](uint64_t sent) { return live.terms.window == 0 || sent < live.taken + live.terms.window; };
  wire::Finish finish = wire::Finish::kNone;
  auto token = live.withheld.begin();
  for (uint64_t sent = live.sent_tokens(); token != live.withheld.end() && has_room(sent); ++token, ++sent) {
    finish = token->finish;
    network_.add(live.client, std::move(*token));
  }
  live.withheld.erase(live.withheld.begin(), token);
  if (finish == wire::Finish::kNone) return;

  network_.send(live.client,
                wire::Finished{live.client_id, finish, live.prompt_tokens, std::ssize(live.delivered.tokens),
                               live.handed_off, live.model, live.cached_tokens});
  end(live, Outcome::kFinished);
}

/// At each report of its draining worker. With nowhere to go it stays, and may yet finish there.
void Coordinator::move_away(LiveRequest& live) {
  Attempt& attempt = *live.attempt;
  Need need = need_of(live);
  need.even_draining = false;
  if (!attempt.halting && !roster_.offers(need)) return;
  const Peer worker = attempt.answerer.at.peer;
  if (attempt.answerer.parts == 0) return retry(live, FailoverCause::kDrain, worker, "its worker is draining");
  attempt.halting = true;
  network_.send(worker, wire::Halt{attempt.answerer.id});
}

void Coordinator::take(const Peer& from, wire::Halted halted) {
  LiveRequest* live = answered_by(from, halted.request, RequestKind::kGeneration);
  if (live == nullptr || !live->attempt->halting) return;
  log_event(LogLevel::kInfo, "moving a request with its state", {{"request_id", live->terms.trace}});
  world_.observer->on_failover(live->model.name, FailoverCause::kDrain);
  std::optional<Order> source = std::move(live->attempt->answerer);
  live->attempt.reset();
  live->roll_call = 0;
  if (need_of(*live).even_draining) {  // the worker that it was to move to has left
    cancel_order(*source);
    source.reset();
  }
  dispatch(*live, true, source);
}

}  // namespace replisome::actors
