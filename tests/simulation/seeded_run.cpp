#include "tests/simulation/seeded_run.h"

#include <algorithm>
#include <array>
#include <utility>

#include "tests/simulation/world.h"

namespace replisome::simulation {
namespace {

/// Requests arrive, and faults begin, within this time.
constexpr Time kStorm = 2s;

class Run {
 public:
  Run(World& world, bool requests_may_fail, bool drafts)
      : world_(world),
        timeline_(world.timeline),
        dice_(timeline_.dice),
        requests_may_fail_(requests_may_fail),
        drafts_(drafts) {}

  void play() {
    start_cluster();
    if (dice_.chance(0.8)) world_.assemble();
    plan_requests();
    plan_faults();
    timeline_.run_for(kStorm);
    // Messages are also lost while the cluster recovers.
    timeline_.after(dice_.between(0ms, 2s), [this] { world_.fabric.weather = {world_.fabric.weather.latency}; });
    world_.settle();
  }

 private:
  void start_cluster() {
    constexpr std::array<Time, 3> kLatencies{1ms, 10ms, 40ms};
    world_.fabric.weather.latency = dice_.among(kLatencies);
    for (int64_t left = dice_.chance(0.5) ? 1 : dice_.between(2, 3); left > 0; --left) world_.keep_running({});
    for (int64_t left = dice_.between(0, 2); left > 0; --left) start_worker(Role::kPrefill, kPools[0]);
    for (int64_t left = dice_.between(1, 3); left > 0; --left) start_worker(Role::kDecode, kPools[0]);
    if (dice_.chance(0.1)) {
      timeline_.note("world", "second pool");
      start_worker(Role::kDecode, kPools[1]);
      if (dice_.chance(0.5)) start_worker(Role::kPrefill, kPools[1]);
    }
    for (int64_t left = dice_.between(1, 2); left > 0; --left) {
      world_.add_client().leaves_draining_coordinators = dice_.chance(0.7);
    }
  }

  void start_worker(Role role, engine::Precision precision) {
    constexpr std::array kPages{kMostPages, kMostPages + 1, 6, 12};
    constexpr std::array<int64_t, 4> kLocalPrefillMax{0, 8, 8, 64};
    Seat seat = seat_for(role, dice_.among(kPages), precision);
    seat.engine.prefill_chunk = dice_.between(8, 48);
    seat.engine.max_batch = dice_.between(2, 6);
    seat.engine.prefix_cache = dice_.chance(0.8);
    seat.local_prefill_max = dice_.among(kLocalPrefillMax);
    seat.step = dice_.between(20ms, 100ms);
    if (dice_.chance(0.15)) seat.max_waiting = static_cast<int>(dice_.between(1, 2));
    if (drafts_ && dice_.chance(0.8)) {
      seat.engine.draft = "ngram";
      seat.engine.draft_tokens = dice_.between(1, 4);
      seat.engine.fixed_draft = dice_.chance(0.7);
    }
    world_.keep_running(seat);
  }

  void plan_requests() {
    Time arrival = 0ms;
    for (int64_t left = dice_.between(3, 8); left > 0; --left) {
      if (dice_.chance(0.5)) arrival = dice_.between(0ms, kStorm / 2);
      timeline_.after(arrival, [this] { dice_.among(world_.clients()).ask(random_errand()); });
    }
  }

  Errand random_errand() {
    Errand errand{&dice_.among(catalog()), dice_.word() % 2};
    errand.may_fail = requests_may_fail_;
    if (dice_.chance(0.3)) {
      errand.window = dice_.between(1, 8);
      errand.pace = dice_.between(0ms, 150ms);
    }
    if (dice_.chance(0.12)) errand.cancel_after = dice_.between(0ms, 1500ms);
    if (dice_.chance(0.1)) errand.timeout = dice_.between(1ms, 4s);
    // Only its deadline or a cancellation ends such a request, so neither may be lost.
    if ((errand.timeout || errand.cancel_after) && dice_.chance(0.4)) {
      errand.window = dice_.between(1, 8);
      errand.pace.reset();
    }
    return errand;
  }

  /// Each run has only some kinds of fault, since one kind often hides what another would show.
  void plan_faults() {
    Weather& weather = world_.fabric.weather;
    constexpr std::array kChances{0.005, 0.03, 0.15};
    for (double* chance : {&weather.delay, &weather.loss, &weather.duplication}) {
      if (dice_.chance(0.3)) *chance = dice_.among(kChances);
    }
    constexpr std::array kFaults{&Run::crash,      &Run::crash,      &Run::drain, &Run::drain, &Run::drain_a_decoder,
                                 &Run::pause,      &Run::stick,      &Run::slow,  &Run::join,  &Run::cut,
                                 &Run::disconnect, &Run::lose_client};
    Time moment = dice_.between(0ms, kStorm);
    for (int64_t kinds = dice_.between(1, 3); kinds > 0; --kinds) {
      const auto fault = dice_.among(kFaults);
      for (int64_t left = dice_.between(1, 3); left > 0; --left) {
        // Half of them strike while the cluster is still dealing with the one before.
        moment = dice_.chance(0.5) ? dice_.between(0ms, kStorm) : std::min(moment + dice_.between(0ms, 150ms), kStorm);
        timeline_.after(moment, [this, fault] { (this->*fault)(); });
      }
    }
  }

  void crash() {
    if (Server* server = any_server()) server->crash(dice_.chance(0.3) ? dice_.between(0ms, 3s) : 0ms);
  }

  void drain() {
    if (Server* server = any_server()) {
      server->drain(dice_.chance(0.3) ? std::optional(dice_.between(0ms, 1s)) : std::nullopt);
    }
  }

  void drain_a_decoder() {
    std::vector<Server*> decoders = world_.living_servers();
    std::erase_if(decoders, [](const Server* server) { return server->seat.role != Role::kDecode; });
    if (Server* decoder = any_of(std::move(decoders))) decoder->drain(std::nullopt);
  }

  void pause() {
    Host& host = any_host();
    timeline_.note(host.name, "paused");
    host.pause_for(dice_.between(10ms, 3s));
  }

  void stick() {
    if (Server* worker = any_worker()) worker->stick_for(dice_.chance(0.5) ? 1h : dice_.between(100ms, 3s));
  }

  void slow() {
    if (Server* worker = any_worker()) worker->slow_down_for(dice_.between(1s, 4s));
  }

  void join() {
    timeline_.note("world", "joined");
    if (dice_.chance(0.2)) {
      world_.keep_running({});
    } else {
      start_worker(dice_.chance(0.5) ? Role::kPrefill : Role::kDecode, kPools[0]);
    }
  }

  /// One host from another or from all, and in one direction or both.
  void cut() {
    Host& victim = any_host();
    const std::vector<Host*> others = dice_.chance(0.5) ? hosts() : std::vector{&any_host()};
    const Time span = dice_.between(10ms, 3s);
    const int64_t ways = dice_.between(1, 3);
    timeline_.note(victim.name, ways == 3 ? "partitioned" : "partitioned one way");
    for (Host* other : others) {
      if (other == &victim) continue;
      if (ways != 1) world_.fabric.partition(victim, *other, span);
      if (ways != 2) world_.fabric.partition(*other, victim, span);
    }
  }

  void disconnect() {
    for (int64_t left = dice_.between(1, 3); left > 0; --left) world_.fabric.break_any();
  }

  void lose_client() {
    Client& client = world_.clients().back();
    if (!client.host.running()) return;
    client.leave(dice_.chance(0.5));
    world_.add_client();
  }

  /// Mostly one that holds requests, since a fault of an idle process shows little.
  Server* any_of(std::vector<Server*> servers) {
    std::vector<Server*> busy = servers;
    std::erase_if(busy, [](const Server* server) { return server->leftover().empty(); });
    if (!busy.empty() && dice_.chance(0.8)) return dice_.among(busy);
    return servers.empty() ? nullptr : dice_.among(servers);
  }

  Server* any_server() { return any_of(world_.living_servers()); }

  Server* any_worker() {
    std::vector<Server*> workers = world_.living_servers();
    std::erase_if(workers, [](const Server* server) { return server->seat.role == Role::kCoordinator; });
    return any_of(std::move(workers));
  }

  std::vector<Host*> hosts() {
    std::vector<Host*> all;
    for (Server* server : world_.living_servers()) all.push_back(&server->host);
    for (Client& client : world_.clients()) {
      if (client.host.alive()) all.push_back(&client.host);
    }
    return all;
  }

  Host& any_host() {
    const std::vector<Host*> all = hosts();
    return *dice_.among(all);
  }

  World& world_;
  Timeline& timeline_;
  Dice& dice_;
  const bool requests_may_fail_;
  const bool drafts_;
};

}  // namespace

Verdict run_seed(uint64_t seed, Settings settings, bool prints) {
  if (seed % 8 == 0) settings.policy.requests = 4;
  // A storm may rightly use up a request's attempts. Most runs have no such excuse.
  const bool has_few_attempts = seed % 8 == 1;
  if (has_few_attempts) settings.policy.max_attempts = 3;
  World world(seed, std::move(settings), prints);
  Run run(world, has_few_attempts, seed % 5 == 4);
  std::string violation;
  try {
    run.play();
  } catch (const std::exception& error) {  // the logic's own too, on which a real process would stop
    violation = error.what();
  }
  return {violation, world.timeline.digest(), world.timeline.tally};
}

}  // namespace replisome::simulation
