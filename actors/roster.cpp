#include "actors/roster.h"

#include <algorithm>
#include <tuple>

namespace replisome::actors {
namespace {

bool suits(const wire::Worker& worker, wire::Role role, const wire::Model* pool) {
  return worker.healthy && worker.role == role &&
         (pool == nullptr ||
          (worker.model.fingerprint == pool->fingerprint && worker.model.precision == pool->precision));
}

}  // namespace

Roster::Member* Roster::find(const wire::Peer& peer) {
  const auto found = members_.find(peer);
  return found == members_.end() ? nullptr : &found->second;
}

std::optional<wire::Peer> Roster::assign(wire::Role role, const wire::Model* pool) {
  const auto burden = [](const Member& member) {
    return std::pair(member.jobs + member.jobs_of_others, member.last_chosen);
  };
  auto best = members_.end();
  for (auto member = members_.begin(); member != members_.end(); ++member) {
    if (!suits(member->second.worker, role, pool)) continue;
    if (best == members_.end() || burden(member->second) < burden(best->second)) best = member;
  }
  if (best == members_.end()) return std::nullopt;
  ++best->second.jobs;
  best->second.last_chosen = ++choices_;
  return best->first;
}

void Roster::release(const wire::Peer& peer) {
  if (Member* member = find(peer)) --member->jobs;
}

bool Roster::offers(wire::Role role, const wire::Model* pool) const {
  return std::any_of(members_.begin(), members_.end(),
                     [&](const auto& member) { return suits(member.second.worker, role, pool); });
}

std::vector<wire::Worker> Roster::workers() const {
  std::map<std::tuple<wire::Role, std::string, wire::WorkerId>, const wire::Worker*> sorted;
  for (const auto& [peer, member] : members_) {
    sorted[{member.worker.role, member.worker.address, member.worker.id}] = &member.worker;
  }
  std::vector<wire::Worker> workers;
  for (const auto& [key, worker] : sorted) workers.push_back(*worker);
  return workers;
}

std::string name_of(const wire::Worker& worker) {
  return (worker.role == wire::Role::kPrefill ? "the prefill worker at " : "the decode worker at ") + worker.address;
}

}  // namespace replisome::actors
