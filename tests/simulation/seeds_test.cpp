#include <gtest/gtest.h>

#include <array>
#include <iostream>
#include <set>

#include "tests/simulation/seeded_run.h"
#include "tests/simulation/world.h"

namespace replisome::simulation {
namespace {

constexpr uint64_t kSeedsInBatch = 500;

/// A batch that lacks one of these has stopped testing it.
constexpr std::array kMustOccur{
    // Faults.
    "message delayed", "message lost", "state message lost", "message duplicated", "message duplicated late",
    "connection broken", "client's connection broken", "partitioned", "partitioned one way", "paused",
    "coordinator crashed", "prefill worker crashed", "decode worker crashed", "restarted", "joined", "second pool",
    "engine stuck", "slow step", "client crashed", "client said goodbye", "coordinator out of time to drain",
    "decode worker out of time to drain",
    // Recovery.
    "worker given up", "not live", "handoff failed", "failover after a lost worker", "failover after a failed attempt",
    "failover after a drain", "failover after a lost coordinator", "generation replayed", "replay handed off",
    "scores resumed", "rows resumed", "state handed over", "coordinator drained", "prefill worker drained",
    "decode worker drained", "resumed after silence", "resumed after a closed connection", "resumed after a goodbye",
    "resumed after a new session", "resumed after a drain",
    // The phases in which a request lost its attempt.
    "failover while starting", "failover while holding a lease", "failover while prefilling",
    "failover while transferring", "failover while decoding", "failover while replaying", "failover while moving",
    "failover while starting to read", "failover while scoring", "failover while embedding",
    // Work.
    "generation completed", "reading completed", "stopped by a string", "handed off", "prefix cached", "preempted",
    "window filled", "request cancelled", "request expired", "request invalid", "refused as overloaded",
    "refused as unavailable", "draft accepted", "draft rejected"};

void check_batch(uint64_t batch) {
  Tally tally;
  for (uint64_t seed = batch * kSeedsInBatch; seed < (batch + 1) * kSeedsInBatch; ++seed) {
    const Verdict verdict = run_seed(seed);
    if (!verdict.violation.empty()) ADD_FAILURE() << "seed " << seed << ": " << verdict.violation;
    for (const auto& [what, count] : verdict.tally) tally[what] += count;
  }
  for (const char* what : kMustOccur) EXPECT_GT(tally[what], 0) << what;
  for (const auto& [what, count] : tally) std::cout << count << '\t' << what << '\n';
}

using Seeds = ::testing::TestWithParam<uint64_t>;
using SlowSeeds = Seeds;

TEST_P(Seeds, KeepEveryPromise) { check_batch(GetParam()); }
TEST_P(SlowSeeds, KeepEveryPromise) { check_batch(GetParam()); }

INSTANTIATE_TEST_SUITE_P(Simulation, Seeds, ::testing::Range<uint64_t>(0, 4));
INSTANTIATE_TEST_SUITE_P(Simulation, SlowSeeds, ::testing::Range<uint64_t>(4, 40));

TEST(Simulation, ASeedGivesTheSameTraceEachTime) {
  std::vector<uint64_t> digests;
  for (uint64_t seed = 0; seed < 30; ++seed) digests.push_back(run_seed(seed).digest);
  EXPECT_EQ(std::set(digests.begin(), digests.end()).size(), digests.size());
  for (uint64_t seed = digests.size(); seed-- > 0;) EXPECT_EQ(run_seed(seed).digest, digests[seed]) << seed;
}

/// Prints the trace of the seed that REPLISOME_SEED names.
TEST(Simulation, OneSeed) {
  const uint64_t seed = seed_to_trace().value_or(0);
  const Verdict traced = run_seed(seed, {}, true);
  EXPECT_EQ(traced.violation, "");
  EXPECT_EQ(traced.digest, run_seed(seed).digest) << "printing changed the run";
}

}  // namespace
}  // namespace replisome::simulation
