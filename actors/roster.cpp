#include "actors/roster.h"

#include <algorithm>
#include <utility>

namespace replisome::actors {
namespace {

/// Computing a token again takes time from every later job, while waiting delays only this one. So a worker may be this
/// many tokens further behind for each that it saves, which keeps the alleles of a site together.
constexpr int64_t kLeadPerSavedToken = 8;
/// A saved token is still restored, and perhaps sent. Counting a share of it lets a hot prompt spill to other workers.
constexpr int64_t kSavedTokensPerToken = 4;
/// A decode worker may have one job more for so many saved tokens. Its lead is capped, since a prefix is paid for once
/// and a crowded batch at every step.
constexpr int64_t kSavedTokensPerJob = 32;
constexpr int64_t kMostLeadInJobs = 8;
/// Capped too, or the first prefill worker to get a new drafter would take all the handoffs to its like.
constexpr int64_t kLeadInPromptsOfLikeDrafter = 4;

bool is_of_kind(const Need& need, wire::Role role, uint32_t revision, const std::string& fingerprint,
                const std::string& precision) {
  return role == need.role && revision >= need.revision &&
         (need.pool == nullptr || (fingerprint == need.pool->fingerprint && precision == need.pool->precision));
}

bool suits(const Roster::Member& member, const Need& need) {
  const wire::Worker& worker = member.worker;
  return worker.healthy && (need.even_draining || !worker.draining) &&
         is_of_kind(need, worker.role, member.revision, worker.model.fingerprint, worker.model.precision);
}

int64_t burden_of(const Roster::Member& member, Measure measure, int64_t job_tokens, int64_t saved) {
  if (measure == Measure::kJobs) {
    return (member.jobs + member.jobs_of_others) * kSavedTokensPerJob -
           std::min(saved, kMostLeadInJobs * kSavedTokensPerJob);
  }
  // Other coordinators' jobs are taken to be like this one.
  return member.tokens + member.jobs_of_others * job_tokens - saved * kLeadPerSavedToken;
}

}  // namespace

Roster::Member* Roster::find(const wire::Peer& peer) {
  const auto found = members_.find(peer);
  return found == members_.end() ? nullptr : &found->second;
}

std::optional<Assignment> Roster::assign(const Need& need, Measure measure, const Outline& job) {
  std::optional<Assignment> best;
  std::tuple<bool, bool, bool, bool, int64_t, uint64_t> best_rank;
  for (const auto& [peer, member] : members_) {
    if (!suits(member, need)) continue;
    const int64_t saved = member.prefixes.known_tokens(job);
    const bool unlike_drafter = !need.drafter.empty() && member.worker.drafter_fingerprint != need.drafter;
    const int64_t handicap = unlike_drafter ? kLeadInPromptsOfLikeDrafter * job.tokens : 0;
    const std::tuple rank(!need.arithmetic.empty() && member.worker.model.arithmetic != need.arithmetic,
                          need.suspect && member.has_suspect, member.overdue, member.worker.id == need.avoided,
                          burden_of(member, measure, job.tokens, saved) + handicap, member.last_chosen);
    if (best && rank >= best_rank) continue;
    best = {peer, job.tokens - saved + saved / kSavedTokensPerToken, need.suspect};
    best_rank = rank;
  }
  if (!best) return std::nullopt;
  Member& chosen = members_.at(best->peer);
  // Waiting for the best one keeps a lost worker's jobs from all going to whichever answers first.
  if (chosen.roll_call < need.roll_call || (need.suspect && chosen.has_suspect)) return std::nullopt;
  ++chosen.jobs;
  chosen.tokens += best->tokens;
  chosen.has_suspect = chosen.has_suspect || need.suspect;
  chosen.last_chosen = ++choices_;
  // Now and not when it is computed, so that requests which arrive together stay together.
  if (chosen.keeps_prefixes) chosen.prefixes.remember(job);
  return best;
}

void Roster::release(const Assignment& assignment) {
  if (Member* member = find(assignment.peer)) {
    --member->jobs;
    member->tokens -= assignment.tokens;
    if (assignment.suspect) member->has_suspect = false;
  }
}

void Roster::clear_suspicion(Assignment& assignment) {
  if (std::exchange(assignment.suspect, false)) members_.at(assignment.peer).has_suspect = false;
}

bool Roster::offers(const Need& need) const {
  return std::any_of(members_.begin(), members_.end(), [&](const auto& member) { return suits(member.second, need); });
}

std::string Roster::arithmetic_for(const Need& need) const {
  std::string_view found = need.arithmetic;
  for (const auto& [peer, member] : members_) {
    if (!suits(member, need)) continue;
    found = member.worker.model.arithmetic;
    if (found == need.arithmetic) break;
  }
  return std::string(found);
}

bool Roster::awaits(const Need& need) const {
  return std::any_of(members_.begin(), members_.end(), [&](const auto& entry) {
    const Member& member = entry.second;
    return member.roll_call < need.roll_call && !member.overdue && suits(member, need);
  });
}

void Roster::remember(const Member& member) {
  const wire::Worker& worker = member.worker;
  if (worker.healthy)
    absent_heartbeats_[{worker.role, member.revision, worker.model.fingerprint, worker.model.precision}] = 0;
}

void Roster::age(wire::Patience memory) {
  for (auto& [kind, heartbeats] : absent_heartbeats_) ++heartbeats;
  std::erase_if(absent_heartbeats_, [&](const auto& entry) { return memory.exhausted_by(entry.second); });
}

bool Roster::offered_lately(const Need& need) const {
  return std::any_of(absent_heartbeats_.begin(), absent_heartbeats_.end(), [&](const auto& entry) {
    const auto& [role, revision, fingerprint, precision] = entry.first;
    return is_of_kind(need, role, revision, fingerprint, precision);
  });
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

bool has_modest_texts(const wire::Worker& worker) {
  size_t bytes =
      worker.address.size() + worker.model.text_bytes() + worker.drafter.size() + worker.drafter_fingerprint.size();
  for (const std::string& format : worker.layer_formats) bytes += 1 + format.size();
  return bytes <= 8192;
}

}  // namespace replisome::actors
