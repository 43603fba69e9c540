#pragma once

#include <map>
#include <optional>
#include <vector>

#include "schemas/network.h"

namespace replisome::actors {

/// The workers that are registered with one coordinator, and the choice among them.
class Roster {
 public:
  struct Member {
    wire::Worker worker;  // as last reported
    uint64_t session = 0;
    int64_t jobs = 0;  // given by this coordinator
    int64_t jobs_of_others = 0;
    uint64_t last_chosen = 0;
    int64_t silent_heartbeats = 0;
  };

  std::map<wire::Peer, Member>& members() { return members_; }
  Member* find(const wire::Peer& peer);

  /// The healthy worker with the fewest jobs, in turn among equals; it then has one job more. With `pool`, only a
  /// worker that can exchange state with that model.
  std::optional<wire::Peer> assign(wire::Role role, const wire::Model* pool = nullptr);
  /// Undoes assign(). A worker that has left is ignored.
  void release(const wire::Peer& peer);
  bool offers(wire::Role role, const wire::Model* pool = nullptr) const;

  /// Each worker once, though it may have registered through several of the coordinator's addresses.
  std::vector<wire::Worker> workers() const;

 private:
  std::map<wire::Peer, Member> members_;
  uint64_t choices_ = 0;
};

/// Such as "the decode worker at 10.0.0.7:7411".
std::string name_of(const wire::Worker& worker);

}  // namespace replisome::actors
