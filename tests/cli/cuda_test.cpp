#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/cli/generated.h"
#include "tests/cli/server.h"

// The whole program on the host executor. Each start checks every kernel, which takes seconds, so there are few.
namespace replisome::cli {
namespace {

using testing::HasSubstr;

const Arguments kSmallSteps = {"--prefill-chunk", "16", "--max-batch", "2", "--cache-size", "4MiB"};
const Arguments kGreedyRequest = {"--prompt", "ATGACCATGATTACGGATTCA", "--temperature", "0", "--max-new-tokens",
                                  "5",        "--return-log-probs"};

Outcome run_on_executor(const Arguments& arguments, const Arguments& settings = {}) {
  return Process(on_executor(settings) + arguments).wait();
}

void expect_the_cpus_tokens(const Outcome& outcome) {
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const Generated expected = parse_generated(run_replisome(Arguments{"generate"} + kGreedyRequest).out).at(0);
  const Generated actual = parse_generated(outcome.out).at(0);
  EXPECT_EQ(actual.token_ids, expected.token_ids);
  EXPECT_THAT(actual.logprobs, testing::Pointwise(testing::DoubleNear(0.02), expected.logprobs));
}

TEST(OnCuda, AutoTakesTheGpuAndGeneratesAsTheCpuDoes) {
  const Outcome outcome =
      run_on_executor(Arguments{"generate", "--deterministic", "--no-cuda-graphs"} + kGreedyRequest + kSmallSteps);
  expect_the_cpus_tokens(outcome);
  EXPECT_THAT(outcome.err,
              testing::ContainsRegex("auto takes the GPU.*model demo: cuda sm_90 deterministic, .*xecutor"));
}

TEST(OnCuda, Sm90sOwnKernelsGenerateAsTheCpuDoesAndNeedThatGpu) {
  const Arguments generate = Arguments{"generate", "--cuda-isa", "sm90"} + kGreedyRequest + kSmallSteps;
  const Outcome outcome = run_on_executor(generate);
  expect_the_cpus_tokens(outcome);
  EXPECT_THAT(outcome.err, HasSubstr("model demo: cuda sm_90a, "));
  const Outcome elsewhere = run_on_executor(generate, {"CAPABILITY=100"});
  EXPECT_EQ(elsewhere.status, 2);
  EXPECT_THAT(elsewhere.err, HasSubstr("--cuda-isa sm90 needs an sm_90, and host executor is sm_100"));
  const Outcome on_cpu = run_on_executor(generate + Arguments{"--device", "cpu"});
  EXPECT_EQ(on_cpu.status, 0);
  EXPECT_THAT(on_cpu.err, HasSubstr("--cuda-isa has no effect on the CPU"));
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("has no effect")));
}

TEST(OnCuda, AutoSaysWhyItTakesTheCpu) {
  const Outcome outcome = run_on_executor(Arguments{"generate"} + kGreedyRequest, {"TROUBLE=no-driver"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, testing::ContainsRegex("auto takes the CPU: no NVIDIA driver.*model demo: cpu"));
}

TEST(OnCuda, AGpuThatCannotBeUsedIsBadInput) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"TROUBLE=no-driver", "no NVIDIA driver"},
      {"TROUBLE=old-driver", "supports CUDA 12.4"},
      {"TROUBLE=no-kernel-image", "not built for"},
      {"CAPABILITY=75", "needs sm_80"},
      {"TROUBLE=busy", "is busy"},
      {"FREE_MIB=6144", "needs 13\\.[0-9]+ GiB of GPU memory.* has [56]\\.[0-9]+ GiB free"},
  };
  for (const auto& [setting, cause] : cases) {
    const Outcome outcome =
        run_on_executor({"generate", "--device", "cuda", "--model", "random:evo2_7b", "--prompt", "A"}, {setting});
    EXPECT_EQ(outcome.status, 2) << setting;
    EXPECT_THAT(outcome.err, testing::ContainsRegex(cause));
    EXPECT_EQ(outcome.out, "");
  }
}

TEST(OnCuda, VerifyPassesAndLoadsTheModel) {
  const Outcome outcome = run_on_executor(Arguments{"verify", "--device", "cuda", "--model", "demo"} + kSmallSteps);
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_THAT(outcome.out, testing::ContainsRegex("\nfeed +0 +0 +ok\n.*checks passed.*Loaded demo: cuda"));
}

TEST(OnCuda, AKernelThatFaultsIsNamedAndNothingIsServed) {
  for (const Arguments& command : {Arguments{"verify"}, Arguments{"generate"} + kGreedyRequest}) {
    const Outcome outcome = run_on_executor(command, {"FAULT_AT_LAUNCH=3"});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("failed their check against the CPU: feed stopped"));
    EXPECT_THAT(outcome.out, testing::Conditional(command[0] == "verify", testing::ContainsRegex("feed .* FAILED\n$"),
                                                  testing::IsEmpty()));
  }
}

TEST(OnCuda, BenchNamesTheGpuAndCountsItsMemory) {
  const Outcome outcome =
      run_on_executor(Arguments{"bench", "--format", "json", "--prefill-tokens", "9", "--batch", "1,2",
                                "--decode-prompt-tokens", "5,3", "--decode-tokens", "2", "--rounds", "1"} +
                          kSmallSteps,
                      {"MEMORY_MIB=8192", "FREE_MIB=7168"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto results = nlohmann::json::parse(outcome.out);
  EXPECT_THAT(results.at("gpu").get<std::string>(), HasSubstr("xecutor"));
  EXPECT_EQ(results.at("decode").at(1).at("prompt_tokens"), 3);
  EXPECT_GT(results.at("decode").at(0).at("ceiling_bytes_per_s"), 0);
  EXPECT_GT(results.at("prefill").at(0).at("ceiling_flops_per_s"), 0);
  const size_t others_and_cache = size_t{1024 + 3} << 20;
  const size_t least = others_and_cache + results.at("memory").at("weight_bytes").get<size_t>();
  EXPECT_THAT(results.at("memory").at("gpu_bytes").get<size_t>(),
              testing::AllOf(testing::Gt(least), testing::Lt(least + (size_t{256} << 20))));
}

TEST(OnCuda, MoreRanksThanGpusAreRefusedWithTheNumbers) {
  const Outcome outcome = run_on_executor(Arguments{"generate", "--tensor-parallel", "2"} + kGreedyRequest);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, testing::ContainsRegex("--tensor-parallel 2 needs a GPU for each rank.* 1"));
}

TEST(SlowOnCuda, BenchListsTheRanksOfASplitAndComparesItWithNothing) {
  const Outcome outcome = run_on_executor(
      Arguments{"bench", "--tensor-parallel", "2", "--format", "json", "--prefill-tokens", "9", "--batch", "1",
                "--decode-prompt-tokens", "3", "--decode-tokens", "2", "--rounds", "1"} +
          kSmallSteps,
      {"DEVICES=2"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto results = nlohmann::json::parse(outcome.out);
  EXPECT_THAT(results.at("arithmetic").get<std::string>(), testing::ContainsRegex("^cuda .*split 2"));
  EXPECT_GT(results.at("decode").at(0).at("ceiling_bytes_per_s"), 0);
  EXPECT_FALSE(results.at("decode").at(0).contains("unsplit_ratio"));
  EXPECT_EQ(results.at("memory").at("ranks").size(), 2);
  EXPECT_FALSE(results.at("memory").contains("share_bytes"));
}

/// One worker on the executor and the other on the CPU.
struct MixedCluster {
  explicit MixedCluster(const std::string& role_on_gpu)
      : on_gpu(worker_of(coordinator, role_on_gpu) + kSmallSteps + hands_off(role_on_gpu == "decode"),
               on_executor({"FAULT_FILE=" + files.path("fault")})),
        on_cpu(worker_of(coordinator, role_on_gpu == "decode" ? "prefill" : "decode") +
               hands_off(role_on_gpu != "decode")) {}

  static Arguments hands_off(bool decodes) { return decodes ? Arguments{"--local-prefill-max", "0"} : Arguments{}; }

  Arguments request() { return program(Arguments{"generate", "--connect", coordinator.address()} + kGreedyRequest); }

  void expect_a_handoff() {
    for (Server* server : {&on_gpu, &on_cpu, &coordinator}) ASSERT_TRUE(server->becomes_ready()) << server->err();
    expect_the_cpus_tokens(Process(request()).wait());
    EXPECT_EQ(status_sum(coordinator.address(), "decode", "handoffs"), 1);
    EXPECT_THAT(on_gpu.err(), HasSubstr("model demo: cuda"));
  }

  Scratch files;
  Server coordinator{Arguments{"--role", "coordinator"} + kFreePorts};
  Server on_gpu;
  Server on_cpu;
};

TEST(OnCuda, ACpuDecodesWhatAGpuPrefilled) { MixedCluster("prefill").expect_a_handoff(); }

TEST(OnCuda, AGpuDecodesWhatACpuPrefilledUntilItFaultsAndACpuTakesOver) {
  MixedCluster cluster("decode");
  ASSERT_NO_FATAL_FAILURE(cluster.expect_a_handoff());

  cluster.files.write("fault", "");
  Process client(cluster.request());
  for (Server* server : {&cluster.on_gpu, &cluster.coordinator}) {
    EXPECT_TRUE(eventually([&] { return server->health("ready") == "503"; }));
  }
  EXPECT_EQ(cluster.on_gpu.health("live"), "503");
  EXPECT_EQ(cluster.coordinator.health("live"), "200");

  const Server successor(worker_of(cluster.coordinator, "decode"));
  expect_the_cpus_tokens(client.wait());
  EXPECT_THAT(cluster.on_gpu.err() + cluster.coordinator.err(), HasSubstr("CUDA failed"));
}

}  // namespace
}  // namespace replisome::cli
