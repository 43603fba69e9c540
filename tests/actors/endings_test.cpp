// A request is ended in each phase, by each party, with failover off. Nothing hangs, the pools return to zero, and
// the rest go on.
#include <array>

#include "tests/actors/puppet.h"

namespace replisome::test {
namespace {

using actors::Role;

enum class Phase { kWaitingForRoom, kWaitingForPrefill, kPrefilling, kPrefillingLocally, kDecoding };

std::string phase_name(const ::testing::TestParamInfo<Phase>& info) {
  return std::array{"WaitingForRoom", "WaitingForPrefill", "Prefilling", "PrefillingLocally", "Decoding"}.at(
      static_cast<size_t>(info.param));
}

class Ending : public ClusterTest, public ::testing::WithParamInterface<Phase> {
 protected:
  void SetUp() override {
    turn_off_failover();
    start_coordinator();
    engine::EngineOptions options = small_engine();
    options.prefill_chunk = 1;  // so that a long prompt takes long
    prefill = start(Role::kPrefill, options);
    actors::NodeOptions node = options_for(Role::kDecode);
    if (GetParam() == Phase::kPrefillingLocally) node.local_prefill_max = 1 << 20;
    decode = start(node, options);
    if (GetParam() == Phase::kWaitingForRoom) occupant_.emplace(*decode.engine);
    if (GetParam() == Phase::kWaitingForPrefill) occupant_.emplace(*prefill.engine);
  }

  GenerateRequest request() const { return endless_request(GetParam() == Phase::kDecoding ? 10 : 30000); }

  void reach_phase() const {
    wait_until("the request is in its phase", [&] {
      switch (GetParam()) {
        case Phase::kWaitingForRoom:
          return decode.engine->load().waiting == 1;
        case Phase::kWaitingForPrefill:
          return prefill.engine->load().waiting == 1;
        case Phase::kPrefilling:
          return prefill.engine->load().pages_in_use > 0;
        case Phase::kPrefillingLocally:
          return decode.engine->load().pages_in_use > 0;
        case Phase::kDecoding:
          return decode.engine->load().pages_in_use > 1;
      }
      return false;
    });
  }

  void expect_idle() {
    wait_until("nothing waits", [&] { return prefill.engine->load().waiting + decode.engine->load().waiting == 0; });
    occupant_.reset();
    wait_until_idle(*prefill.engine);
    wait_until_idle(*decode.engine);
  }

  void expect_idle_and_serving() {
    expect_idle();
    expect_right_answer(connect().generate(request_of(70, 5)), request_of(70, 5));
  }

  RunningWorker prefill;
  RunningWorker decode;

 private:
  std::optional<Occupant> occupant_;
};

TEST_P(Ending, ByCancel) {
  Client client = connect();
  Stream stream = client.stream(request());
  reach_phase();
  stream.cancel();
  EXPECT_THAT(error_of(stream), Is(ErrorCode::kCancelled, "cancelled"));
  expect_idle_and_serving();
  EXPECT_EQ(client.status().workers.at(0).handoffs,
            GetParam() == Phase::kPrefillingLocally ? 0U : (GetParam() == Phase::kDecoding ? 2U : 1U))
      << "the cancelled prompt ran to its end";
}

TEST_P(Ending, ByTheClientsCrash) {
  std::optional<Puppet> client(address);
  client->send(wire::Generate{1, {.prompt = request().prompt, .max_new_tokens = request().max_new_tokens}});
  reach_phase();
  client.reset();
  expect_idle_and_serving();
}

TEST_P(Ending, ByTheDecodeWorkersEnd) {
  Client client = connect();
  Stream stream = client.stream(request());
  reach_phase();
  const std::string lost = decode.node->address();
  decode.node.reset();
  EXPECT_THAT(error_of(stream), Is(ErrorCode::kWorkerFailure, "lost the decode worker at " + lost));
  wait_until("the coordinator is not ready", [&] { return !coordinator->ready(); });  // published after the error
  expect_idle();
}

TEST_P(Ending, ByThePrefillWorkersEndOnlyWhileItHoldsTheRequest) {
  Client client = connect();
  Stream stream = client.stream(request());
  reach_phase();
  if (GetParam() == Phase::kDecoding) stream.next();
  const std::string lost = prefill.node->address();
  prefill.node.reset();
  wait_until("the worker has left", [&] { return client.status().workers.size() == 1; });
  if (GetParam() == Phase::kWaitingForPrefill || GetParam() == Phase::kPrefilling) {
    EXPECT_THAT(error_of(stream), Is(ErrorCode::kWorkerFailure, "lost the prefill worker at " + lost));
  } else {
    stream.cancel();
    EXPECT_THAT(error_of(stream), Is(ErrorCode::kCancelled, "cancelled"));
  }
  expect_idle_and_serving();
}

TEST_P(Ending, ByTheCoordinatorsEnd) {
  Client client = connect();
  Stream stream = client.stream(request());
  reach_phase();
  coordinator.reset();
  EXPECT_THAT(error_of(stream), Is(ErrorCode::kUnavailable, "coordinator"));
  wait_until("the workers notice", [&] { return !prefill.node->ready() && !decode.node->ready(); });
  expect_idle();
}

INSTANTIATE_TEST_SUITE_P(InEveryPhase, Ending,
                         ::testing::Values(Phase::kWaitingForRoom, Phase::kWaitingForPrefill, Phase::kPrefilling,
                                           Phase::kPrefillingLocally, Phase::kDecoding),
                         phase_name);

}  // namespace
}  // namespace replisome::test
