// A step's several tokens, at roles that the test turns by hand.
#include "actors/coordinator.h"
#include "actors/decode_worker.h"
#include "tests/actors/cluster.h"

namespace replisome::test {
namespace {

struct RecordingNetwork : wire::Network {
  wire::Peer dial(const wire::Address& /*address*/) override { return {1}; }
  void hang_up(const wire::Peer& /*peer*/) override {}
  void send(const wire::Peer& /*peer*/, wire::Message message) override { sent.push_back(std::move(message)); }

  template <class Kind>
  std::vector<Kind> all() const {
    std::vector<Kind> found;
    for (const wire::Message& message : sent) {
      if (const auto* kind = std::get_if<Kind>(&message)) found.push_back(*kind);
    }
    return found;
  }

  std::vector<wire::Message> sent;
};

void deliver_to(actors::RoleLogic& role, const wire::Peer& from, wire::Message message) {
  role.handle(wire::NetworkEvent(wire::Received{from, std::move(message)}));
}

TEST(Drafting, AStepsTokensTravelTogetherThoughTheWorkerWakesForEach) {
  engine::EngineOptions options = small_engine();
  options.own_thread = false;
  options.draft = "ngram";
  options.fixed_draft = true;
  engine::Engine engine(options);
  RecordingNetwork network;
  std::vector<actors::Input> mailbox;
  const actors::Post post = [&](actors::Input input) { mailbox.push_back(std::move(input)); };
  actors::DecodeWorker worker({engine, network, network, post, {{kHeartbeat, kLongTimeout}}}, 64);
  worker.handle(actors::CoordinatorsFound{{wire::Address::parse("127.0.0.1:1")}});
  deliver_to(worker, {1}, wire::Welcome{.session = 1});
  deliver_to(worker, {1},
             wire::Decode{.id = 2, .request = {.prompt = dna(40), .max_new_tokens = 40, .ignore_eos = true}});
  for (bool runs = true; runs;) {
    runs = engine.turn({});
    for (actors::Input& input : std::exchange(mailbox, {})) {
      worker.handle(std::move(input));
      worker.flush();
    }
  }

  const uint64_t accepted = engine.load().accepted_tokens;
  ASSERT_GT(accepted, 0U);
  EXPECT_EQ(network.all<wire::Tokens>().size(), 40 - accepted);
  for (const wire::Tokens& step : network.all<wire::Tokens>()) EXPECT_EQ(step.tokens.back().speculation->accepted, 0);
}

TEST(Drafting, AStepsTokensShareItsTime) {
  struct Gaps : actors::Observer {
    void on_later_token(const std::string& /*model*/, actors::Seconds gap) override { seconds.push_back(gap.count()); }
    std::vector<double> seconds;
  };
  const auto gaps = std::make_shared<Gaps>();
  actors::Time now;
  RecordingNetwork network;
  actors::Coordinator coordinator(network, {{kHeartbeat, kLongTimeout}, [&] { return now; }, 1, gaps}, {10, 1000});
  const wire::Peer worker{0, "worker"};
  deliver_to(coordinator, worker, wire::Report{.worker = {1, wire::Role::kDecode, "worker:1", {}, true}});
  deliver_to(coordinator, {0, "client"}, wire::Generate{1, {.prompt = "A"}});
  coordinator.flush();
  const wire::RequestId order = network.all<wire::Decode>().at(0).id;
  deliver_to(coordinator, worker, wire::Admitted{order, 1});

  int64_t position = 1;
  for (const auto& [seconds, accepted] : {std::pair(1, 0), {6, 2}, {5, 0}, {2, 1}}) {
    now += std::chrono::seconds(seconds);
    wire::Tokens step;
    for (int i = 0; i <= accepted; ++i) {
      step.tokens.push_back({.request = order, .position = position++, .speculation = {{1, i < accepted ? 1 : 0}}});
    }
    deliver_to(coordinator, worker, std::move(step));
  }
  EXPECT_EQ(gaps->seconds, (std::vector<double>{2, 2, 2, 5, 1, 1}));
}

}  // namespace
}  // namespace replisome::test
