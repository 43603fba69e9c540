#pragma once

#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <tuple>
#include <vector>

#include "actors/prefixes.h"
#include "actors/stall_watch.h"
#include "schemas/network.h"

namespace replisome::actors {

/// Which workers may take a job, and which are better for it.
struct Need {
  wire::Role role = wire::Role::kDecode;
  uint32_t revision = 0;              // or a later one
  const wire::Model* pool = nullptr;  // if set, only those that can exchange state with this model
  bool even_draining = false;

  std::string_view arithmetic;  // comes before every other preference, since another may change tokens
  wire::WorkerId avoided = 0;
  std::string_view drafter;  // a fingerprint. A worker with it is preferred, since it sends the drafter's state too
  /// The job may be what brings workers down, so it shares none with another such.
  bool suspect = false;
  /// The chosen worker must have answered this roll call or a later one. Workers often die together, and a request
  /// would else use up its attempts on those whose loss is not known yet.
  uint64_t roll_call = 0;
};

/// What makes one worker busier than another.
enum class Measure {
  kJobs,    // for decoding, which lasts for a time that nobody knows
  kTokens,  // for passes over given tokens
};

struct Assignment {
  wire::Peer peer;
  int64_t tokens = 0;  // that it adds to the worker's backlog
  bool suspect = false;
};

/// The workers that are registered with one coordinator, and the choice among them.
class Roster {
 public:
  struct Member {
    wire::Worker worker;  // as last reported, but not healthy while it is stuck
    uint64_t session = 0;
    uint32_t revision = 0;
    bool keeps_prefixes = false;
    PrefixMemory prefixes;
    int64_t jobs = 0;    // given by this coordinator
    int64_t tokens = 0;  // of those jobs
    int64_t jobs_of_others = 0;
    bool has_suspect = false;
    uint64_t last_chosen = 0;

    std::set<wire::RequestId> orders;
    uint64_t roll_call = 0;  // the latest that it has answered
    int64_t silent_heartbeats = 0;
    bool overdue = false;  // it may be gone, so others are chosen first
    StallWatch stall;
  };

  std::map<wire::Peer, Member>& members() { return members_; }
  const std::map<wire::Peer, Member>& members() const { return members_; }
  Member* find(const wire::Peer& peer);

  /// The least busy of the healthy workers, in turn among equals, where one that holds a prefix of the job may be
  /// somewhat busier. Empty if none meets the need now.
  std::optional<Assignment> assign(const Need& need, Measure measure, const Outline& job);
  /// Undoes assign(). A worker that has left is ignored.
  void release(const Assignment& assignment);
  void clear_suspicion(Assignment& assignment);
  /// Whether some worker could meet the need, now or when its turn comes.
  bool offers(const Need& need) const;
  /// The preferred one, unless only workers with another would take the job.
  std::string arithmetic_for(const Need& need) const;
  /// Whether such a worker has yet to answer the need's roll call, and is not overdue.
  bool awaits(const Need& need) const;

  /// Notes that there is a worker like this one, for offered_lately().
  void remember(const Member& member);
  /// Once a heartbeat: forgets the kinds of worker that have been absent for longer than `memory`.
  void age(wire::Patience memory);
  bool offered_lately(const Need& need) const;

  /// Each worker once, though it may have registered through several of the coordinator's addresses.
  std::vector<wire::Worker> workers() const;

 private:
  using Kind = std::tuple<wire::Role, uint32_t, std::string, std::string>;  // with revision, fingerprint and precision

  std::map<wire::Peer, Member> members_;
  std::map<Kind, int64_t> absent_heartbeats_;
  uint64_t choices_ = 0;
};

/// Such as "the decode worker at 10.0.0.7:7411".
std::string name_of(const wire::Worker& worker);
/// A worker's texts go into every status, which must stay a message of ordinary size.
bool has_modest_texts(const wire::Worker& worker);

}  // namespace replisome::actors
