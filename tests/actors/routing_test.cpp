// The choice of a worker by cached prefix and load: first the rule alone, then in clusters.
#include <algorithm>
#include <set>

#include "actors/roster.h"
#include "tests/actors/cluster.h"

namespace replisome::test {
namespace {

using actors::Measure;

class Choice : public ::testing::Test {
 protected:
  Choice() {
    for (const char* name : {"a", "b", "c", "d"}) {
      roster.members()[{0, name}] = {.worker = {.healthy = true}, .keeps_prefixes = true};
    }
  }

  template <class Request>
  actors::Assignment assign(const Request& request, Measure measure = Measure::kTokens) {
    actors::Assignment chosen = roster.assign({wire::Role::kPrefill}, measure, actors::outline_of(request)).value();
    ++jobs[chosen.peer.route];
    return chosen;
  }

  std::vector<int> sorted_jobs() const {
    std::vector<int> counts;
    for (const auto& [worker, count] : jobs) counts.push_back(count);
    std::sort(counts.begin(), counts.end());
    return counts;
  }

  actors::Roster roster;
  std::map<std::string, int> jobs;
};

TEST_F(Choice, ReadingsSpreadByTokensAndNotByCount) {
  const actors::Assignment large = assign(wire::ReadRequest{dna(50000)});
  for (uint32_t i = 0; i < 300; ++i) assign(wire::ReadRequest{dna(100, i + 2)});
  EXPECT_EQ(sorted_jobs(), (std::vector{1, 100, 100, 100}));
  roster.release(large);
  EXPECT_EQ(assign(wire::ReadRequest{dna(100, 999)}).peer, large.peer);
}

TEST_F(Choice, ALikeDrafterComesAfterALikeArithmeticAndOutweighsAFewPrompts) {
  roster.members().at({0, "b"}).worker.drafter_fingerprint = "head";
  roster.members().at({0, "b"}).tokens = 30;
  roster.members().at({0, "c"}).worker.model.arithmetic = "sums";
  const auto chosen = [&](std::string_view arithmetic) {
    const actors::Need need{.role = wire::Role::kPrefill, .arithmetic = arithmetic, .drafter = "head"};
    return roster.assign(need, Measure::kTokens, actors::outline_of(wire::Request{dna(10)})).value().peer.route;
  };
  EXPECT_EQ(chosen(""), "b");
  EXPECT_EQ(chosen("sums"), "c");
  roster.members().at({0, "b"}).tokens = 1000;
  EXPECT_NE(chosen(""), "b");
}

TEST_F(Choice, TheAllelesOfASiteStayTogetherAndSitesSpread) {
  for (uint32_t site = 0; site < 40; ++site) {
    std::set<wire::Peer> chosen;
    for (uint32_t allele = 0; allele < 4; ++allele) {
      const std::string window = dna(500, site) + dna(500, 100 + 4 * site + allele);
      chosen.insert(assign(wire::ReadRequest{.sequence = window, .shared_prefix = 500}).peer);
    }
    EXPECT_EQ(chosen.size(), 1U) << site;
  }
  EXPECT_EQ(sorted_jobs(), (std::vector{40, 40, 40, 40}));
}

TEST_F(Choice, SamplesOfOnePromptStayTogetherUntilItIsHot) {
  for (const Measure measure : {Measure::kTokens, Measure::kJobs}) {
    const wire::Request request{dna(4096, static_cast<uint32_t>(measure))};
    std::vector<actors::Assignment> held;
    for (int i = 0; i < 400; ++i) {
      held.push_back(assign(request, measure));
      if (i == 7) {
        EXPECT_EQ(sorted_jobs(), std::vector{8});
      }
    }
    EXPECT_THAT(sorted_jobs(),
                ::testing::ElementsAre(::testing::Ge(99), ::testing::_, ::testing::_, ::testing::Le(101)));
    for (const actors::Assignment& assignment : held) roster.release(assignment);
    jobs.clear();
  }
}

TEST_F(Choice, ASpeciesTagPilesNothingUp) {
  const std::string tag =
      "|D__BACTERIA;P__PSEUDOMONADOTA;C__GAMMAPROTEOBACTERIA;O__ENTEROBACTERALES;F__ENTEROBACTERIACEAE|";
  for (uint32_t i = 0; i < 8; ++i) assign(wire::Request{tag + dna(1000, i)});
  EXPECT_EQ(sorted_jobs(), (std::vector{2, 2, 2, 2}));
}

TEST_F(Choice, WhatNoCacheWouldSpareIsSpreadEvenly) {
  for (int i = 0; i < 4; ++i) assign(wire::ReadRequest{.sequence = dna(1000), .layers = {"norm"}});
  for (int i = 0; i < 4; ++i) assign(wire::ReadRequest{.sequence = dna(1000), .base_probs = true});
  for (auto& [peer, member] : roster.members()) member.keeps_prefixes = false;
  for (int i = 0; i < 4; ++i) assign(wire::Request{dna(1000)});
  EXPECT_EQ(sorted_jobs(), (std::vector{3, 3, 3, 3}));
}

TEST(Prefixes, MatchAsTheTokensWouldAndAreForgottenInTime) {
  const std::string upper = dna(300);
  std::string lower = upper;
  for (char& base : lower) base = static_cast<char>(base - 'A' + 'a');
  actors::PrefixMemory memory;
  const auto known = [&](const auto& request) { return memory.known_tokens(actors::outline_of(request)); };
  memory.remember(actors::outline_of(wire::Request{lower}));
  EXPECT_EQ(known(wire::Request{upper}), 300);
  EXPECT_EQ(known(wire::Request{upper + "ACGT"}), 256);
  EXPECT_EQ(known(wire::Request{upper.substr(0, 100) + dna(200, 2)}), 64);
  EXPECT_EQ(known(wire::Request{.prompt = lower, .keep_case = true}), 0);

  memory.remember(actors::outline_of(wire::ReadRequest{.sequence = upper, .shared_prefix = 150}));
  EXPECT_EQ(known(wire::ReadRequest{.sequence = lower.substr(0, 150) + "A", .shared_prefix = 150}), 150);
  EXPECT_EQ(known(wire::ReadRequest{.sequence = upper, .prepend_bos = true, .shared_prefix = 150}), 0);

  for (uint32_t i = 0; i < 200000; ++i) memory.remember(actors::outline_of(wire::Request{std::to_string(i) + upper}));
  EXPECT_EQ(known(wire::Request{upper}), 0);
}

class Routing : public ClusterTest {
 protected:
  void start_workers(const std::vector<actors::Role>& roles, int64_t local_prefill_max = 0) {
    start_coordinator();
    for (const actors::Role role : roles) {
      actors::NodeOptions options = options_for(role);
      if (role == actors::Role::kDecode) options.local_prefill_max = local_prefill_max;
      workers.push_back(start(options));
    }
  }

  std::vector<RunningWorker> workers;
};

TEST_F(Routing, SamplesThatArriveTogetherShareOnePrefill) {
  start_workers({actors::Role::kPrefill, actors::Role::kPrefill, actors::Role::kDecode, actors::Role::kDecode});
  Client client = connect();
  std::vector<std::pair<GenerateRequest, Stream>> samples;
  for (uint64_t seed = 0; seed < 6; ++seed) {
    const GenerateRequest request{.prompt = dna(1000), .max_new_tokens = 8, .seed = seed};
    samples.emplace_back(request, client.stream(request));
  }
  int64_t computed = 0;
  for (auto& [request, stream] : samples) {
    const GenerateResult result = stream.result();
    expect_right_answer(result, request);
    EXPECT_TRUE(result.handed_off);
    computed += result.usage.prompt_tokens - result.usage.cached_tokens;
  }
  EXPECT_EQ(computed, 1000 + 5);  // each later sample computes the last token's row again
  for (const RunningWorker& worker : workers) wait_until_idle(*worker.engine);
}

TEST_F(Routing, AllelesShareTheirLeftHalfAndScoreAsTheyWouldAlone) {
  start_workers({actors::Role::kPrefill, actors::Role::kPrefill});
  engine::EngineOptions uncached = small_engine();
  uncached.prefix_cache = false;
  const RunningWorker plain = start({.role = actors::Role::kAll}, uncached);
  Client alone({plain.node->address()}, {.context = plain.node->context()});
  Client client = connect();

  std::vector<std::pair<std::string, Reading>> alleles;
  for (uint32_t site = 0; site < 4; ++site) {
    for (const char base : {'A', 'C', 'G'}) {
      const std::string window = dna(200, site) + base + dna(199, 99);
      alleles.emplace_back(window, client.read(scores_of(window, 200)));
    }
  }
  int64_t cached = 0;
  for (auto& [window, reading] : alleles) {
    const ReadResult result = reading.result();
    EXPECT_EQ(result.logprobs, alone.read(scores_of(window)).result().logprobs);
    cached += result.usage.cached_tokens;
  }
  EXPECT_EQ(cached, 4 * 2 * 199);
}

TEST_F(Routing, TheLocalLimitCountsOnlyUncachedTokens) {
  start_workers({actors::Role::kDecode}, 64);
  Client client = connect();
  EXPECT_EQ(client.generate(request_of(500, 1)).usage.cached_tokens, 0);
  workers.push_back(start(actors::Role::kPrefill));

  EXPECT_TRUE(client.generate(request_of(499 + 65, 1)).handed_off);
  const GenerateResult kept = client.generate(request_of(499 + 64, 1));
  EXPECT_FALSE(kept.handed_off);
  EXPECT_EQ(kept.usage.cached_tokens, 499);
  expect_right_answer(kept, request_of(499 + 64, 1));
}

}  // namespace
}  // namespace replisome::test
