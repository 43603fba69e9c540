#include "tests/simulation/wiretap.h"

namespace replisome::simulation {

void Wiretap::take(const wire::Decode& decode) {
  if (traces_.contains(decode.id)) return;
  const bool replays = !decode.delivered.tokens.empty() && !decode.moves;
  if (replays) ++tally_["generation replayed"];
  begin(decode.id, decode.terms.trace, decode.moves ? "moving" : replays ? "replaying" : "starting", decode.moves);
}

void Wiretap::take(const wire::Read& read) {
  if (traces_.contains(read.id)) return;
  if (read.delivered.scores > 0) ++tally_["scores resumed"];
  if (!read.delivered.rows.empty() && read.delivered.rows[0] > 0) ++tally_["rows resumed"];
  begin(read.id, read.terms.trace, "starting to read", false);
}

void Wiretap::take(const wire::Reserved& reserved) {
  leases_[reserved.transfer.lease] = reserved.request;
  enter(reserved.request, "holding a lease", "starting");
}

void Wiretap::take(const wire::Prefill& prefill) {
  if (prefill.halted != 0) ++tally_["state handed over"];
  if (prefill.halted == 0 && !prefill.delivered.tokens.empty()) ++tally_["replay handed off"];
  enter(leases_[prefill.transfer.lease], "prefilling", "holding a lease");
}

void Wiretap::take(const wire::TransferPiece& piece) {
  enter(leases_[piece.transfer.lease], "transferring", "prefilling");
}

void Wiretap::take(const wire::Tokens& tokens) {
  for (const wire::Token& token : tokens.tokens) {
    enter(token.request, "decoding");
    if (token.speculation && token.speculation->drafted > 0) {
      ++tally_[token.speculation->accepted > 0 ? "draft accepted" : "draft rejected"];
    }
  }
}

/// A refusal is no failover.
void Wiretap::take(const wire::Failed& failed) {
  if (failed.fault == wire::Fault::kOverloaded) enter(failed.request, {});
}

void Wiretap::begin(wire::RequestId order, const std::string& trace, std::string_view phase, bool is_move) {
  traces_[order] = trace;
  Attempt& attempt = attempts_[trace];
  if (!attempt.phase.empty() && !is_move) ++tally_["failover while " + std::string(attempt.phase)];
  attempt = {order, phase};
}

void Wiretap::enter(wire::RequestId order, std::string_view phase, std::string_view from) {
  const auto trace = traces_.find(order);
  if (trace == traces_.end()) return;
  Attempt& attempt = attempts_.at(trace->second);
  if (attempt.order == order && (from.empty() || attempt.phase == from)) attempt.phase = phase;
}

}  // namespace replisome::simulation
