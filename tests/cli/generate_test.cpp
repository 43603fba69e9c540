#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <set>

#include "tests/cli/generated.h"

namespace replisome::cli {
namespace {

using testing::HasSubstr;

/// Runs `script` in bash, where "$@" is the program and these arguments.
Outcome run_in_shell(const std::string& script, const Arguments& arguments) {
  return Process(Arguments{"bash", "-o", "pipefail", "-c", script, "bash"} + program(arguments)).wait();
}

TEST(Generate, GreedyTokensEqualTheReferenceInFp32) {
  for (const std::string fixture : {REPLISOME_FIXTURES "/tiny-ecoli", REPLISOME_FIXTURES "/random-bf16"}) {
    const GreedyCases cases = greedy_cases(fixture);
    ASSERT_FALSE(cases.token_ids.empty());
    for (const Arguments& path : {Arguments{}, {"--local-prefill-max", "0"}, {"--long-conv", "fft"}}) {
      std::vector<std::vector<int>> token_ids;
      const Arguments greedy = {"--model", fixture,        "--precision", "fp32",          "--temperature",
                                "0",       "--ignore-eos", "--keep-case", "--prompt-file", "-"};
      for (const Generated& output : generate(greedy + path, cases.prompt_file)) token_ids.push_back(output.token_ids);
      EXPECT_EQ(token_ids, cases.token_ids) << fixture << testing::PrintToString(path);
    }
  }
}

TEST(Generate, EveryFormatHasTheSameSequence) {
  const Arguments request = {"--prompt", "ATGGCT", "--seed", "5", "--max-new-tokens", "70", "--dna-only"};
  const Generated output = generate(request).at(0);
  const std::string& bases = output.completion;
  EXPECT_THAT(bases, testing::MatchesRegex("[ACGT]{70}"));
  EXPECT_EQ(output.token_ids, std::vector<int>(bases.begin(), bases.end()));
  EXPECT_THAT(output.logprobs, testing::AllOf(testing::SizeIs(70), testing::Each(testing::Lt(0))));
  EXPECT_EQ(run_replisome(Arguments{"generate"} + request).out, bases + "\n");

  const Scratch scratch;
  EXPECT_EQ(run_replisome(Arguments{"generate", "--output-file", scratch.path("out.fa")} + request).out, "");
  EXPECT_EQ(read_file(scratch.path("out.fa")), ">0 seed=" + std::to_string(output.seed) + " finish_reason=length\n" +
                                                   bases.substr(0, 60) + "\n" + bases.substr(60) + "\n");
}

TEST(Generate, AReportedSeedReproducesItsOutput) {
  const std::vector<Generated> samples =
      generate({"--prompt-file", "-", "--n", "3"}, "{\"prompt\":\"ATG\"}\n{\"prompt\":\"ATG\",\"seed\":9}");
  ASSERT_EQ(samples.size(), 6);
  std::set<std::string> distinct;
  std::string again;
  for (const Generated& sample : samples) {
    distinct.insert(sample.completion);
    again += R"({"prompt":"ATG","id":")" + sample.id + R"(","seed":)" + std::to_string(sample.seed) + "}\n";
  }
  EXPECT_EQ(distinct.size(), 6);
  EXPECT_EQ(generate({"--prompt-file", "-", "--seed", "1"}, again), samples);
}

TEST(Generate, TheLoggedSeedRepeatsARun) {
  const Arguments request = {"generate", "--prompt", "ATG", "--n", "2"};
  const Outcome first = run_replisome(request);
  const std::string announcement = "drew --seed ";
  ASSERT_THAT(first.err, HasSubstr(announcement));
  const uint64_t seed = std::stoull(first.err.substr(first.err.find(announcement) + announcement.size()));
  EXPECT_EQ(run_replisome(request + Arguments{"--seed", std::to_string(seed)}).out, first.out);
  EXPECT_NE(run_replisome(request).out, first.out);
}

TEST(Generate, SchedulingOptionsChangeNoBit) {
  const Arguments request = {"--prompt-file", kExamplePrompt, "--seed", "3", "--n", "3", "--max-new-tokens", "20"};
  EXPECT_EQ(generate(request + Arguments{"--threads", "1", "--prefill-chunk", "127", "--max-batch", "2", "--cache-size",
                                         "0.25GiB", "--device", "cpu", "--local-prefill-max", "0"}),
            generate(request));
}

TEST(Generate, ArithmeticOptionsReachTheEngine) {
  const Outcome outcome = run_replisome({"generate", "--prompt", "A", "--cpu-isa", "portable", "--long-conv", "fft",
                                         "--hopper-fp8", "first-block", "--threads", "3", "--max-new-tokens", "1",
                                         "--model", std::string(REPLISOME_FIXTURES) + "/random-fp8"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("cpu portable, bf16, hopper-fp8 first-block, fft, 3 threads"));
}

TEST(Generate, EachFilterAtItsLimitIsGreedy) {
  const auto completion = [](const Arguments& sampling) {
    return generate(Arguments{"--prompt", "ATGGCT", "--seed", "1", "--precision", "fp32"} + sampling).at(0).completion;
  };
  const std::string greedy = completion({"--temperature", "0"});
  EXPECT_NE(completion({}), greedy);
  EXPECT_EQ(completion({"--top-k", "1"}), greedy);
  EXPECT_EQ(completion({"--top-p", "0.001"}), greedy);
  EXPECT_EQ(completion({"--min-p", "1"}), greedy);
}

TEST(Generate, UpperCasesUnlessAskedNotTo) {
  const std::vector<Generated> upper = generate({"--prompt", "ATGGCT", "--seed", "1"});
  EXPECT_EQ(generate({"--prompt", "atgGct", "--seed", "1"}), upper);
  EXPECT_NE(generate({"--prompt", "atgGct", "--seed", "1", "--keep-case"}), upper);
}

TEST(Generate, AStopStringIsInTheTokensAndNotInTheCompletion) {
  const Arguments request = {"--prompt", "ATG", "--seed", "2", "--dna-only", "--max-new-tokens", "400"};
  const std::string whole = generate(request).at(0).completion;
  const size_t stop = whole.find("GCA");
  ASSERT_NE(stop, std::string::npos);

  const Arguments stopping = request + Arguments{"--stop", "[A,C]", "--stop", "gca"};
  const Generated output = generate(stopping).at(0);
  EXPECT_EQ(output.completion, whole.substr(0, stop));
  EXPECT_EQ(output.token_ids.size(), stop + 3);
  EXPECT_EQ(output.finish_reason, "stop");
  EXPECT_EQ(run_replisome(Arguments{"generate"} + stopping).out, whole.substr(0, stop) + "\n");
}

TEST(Generate, KeepsInputOrderOverMorePromptsThanAreInFlight) {
  constexpr int kCount = 1100;
  const auto length = [](int index) { return index % 500 == 0 ? 50 : 1; };
  std::string input;
  for (int i = 0; i < kCount; ++i) input += R"({"prompt":"A","max_new_tokens":)" + std::to_string(length(i)) + "}\n";
  const std::vector<Generated> outputs = generate({"--prompt-file", "-", "--dna-only"}, input);
  ASSERT_EQ(outputs.size(), kCount);
  for (int i = 0; i < kCount; ++i) {
    ASSERT_EQ(outputs[i].id, std::to_string(i));
    ASSERT_EQ(outputs[i].token_ids.size(), length(i));
  }
}

TEST(Generate, ARefusedRequestHarmsNoOther) {
  const std::string first = "{\"prompt\":\"AC\",\"id\":\"first\",\"seed\":1}\n";
  const std::string last = "{\"prompt\":\"GT\",\"id\":\"last\",\"seed\":2}\n";
  const std::string bad = R"({"id":"too\nlong","prompt":")" + std::string(40000, 'A') + "\"}\n" +
                          "{\"prompt\":\"\"}\n{\"prompt\":\"A\",\"top_p\":7}\n";
  const Outcome outcome = run_replisome({"generate", "--prompt-file", "-", "--return-log-probs"}, first + bad + last);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_EQ(parse_generated(outcome.out), generate({"--prompt-file", "-"}, first + last));
  EXPECT_THAT(lines_of(outcome.err),
              testing::IsSupersetOf({testing::ContainsRegex("line 2 \\(id 'too\\\\x0along'\\).*context"),
                                     testing::ContainsRegex("line 3 .*empty"), testing::ContainsRegex("line 4 .*top.p"),
                                     testing::ContainsRegex("3 of 5 outputs are missing")}));
}

TEST(Generate, BadUsageGetsItsCauseAndLosesNothing) {
  const Scratch scratch;
  const std::string results = scratch.write("results", ">earlier\nACGT\n");
  const std::string malformed = scratch.write("bad.jsonl", "{\"prompt\":\"A\"}\n{");
  const Arguments prompt = {"--prompt", "A"};
  const std::vector<std::pair<Arguments, std::string>> cases = {
      {{}, "either --prompt or --prompt-file"},
      {{"--prompt", ""}, "--prompt takes a value that is not empty"},
      {{"--prompt", "--dna-only"}, "--prompt takes a value, not '--dna-only'"},
      {{"--prompt", "-"}, "--prompt-file -"},
      {prompt + Arguments{"--prompt-file", malformed}, "either --prompt or --prompt-file"},
      {{"--prompt-file", malformed, "--model", "absent"}, "bad.jsonl, line 2"},
      {{"--prompt-file", results}, "is also an input"},
      {prompt + Arguments{"--drafter", "ngram"}, "unknown command or option '--drafter'"},
      {prompt + Arguments{"--seed", "1", "--seed", "2"}, "--seed"},
      {prompt + Arguments{"--seed", "-1"}, "--seed takes a whole number from 0 to 18446744073709551615, not '-1'"},
      {prompt + Arguments{"--n", "0"}, "--n takes a whole number from 1"},
      {prompt + Arguments{"--top-k", "2.5"}, "--top-k takes a whole number"},
      {prompt + Arguments{"--temperature", "nan"}, "--temperature takes a number"},
      {prompt + Arguments{"--temperature", "-1"}, "temperature"},
      {prompt + Arguments{"--precision", "int4"}, "--precision takes bf16|fp32"},
      {prompt + Arguments{"--cache-size", "2 gallons"}, "--cache-size takes a size"},
      {prompt + Arguments{"--cache-size", "1kB"}, "cache"},
      {prompt + Arguments{"--return-log-probs", "--format", "fasta"}, "needs --format jsonl"},
      {prompt + Arguments{"--connect", "127.0.0.1:0", "--model", "demo"}, "--model cannot be used with --connect"},
      {prompt + Arguments{"--connect", "127.0.0.1"}, "has no port"},
      {prompt + Arguments{"--model", scratch.path("absent")}, "absent"},
      {prompt + Arguments{"--device", "cuda"}, "cuda"},
  };
  for (const auto& [arguments, message] : cases) {
    const Outcome outcome = run_replisome(Arguments{"generate", "--output-file", results} + arguments);
    EXPECT_EQ(outcome.status, 2) << message;
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_EQ(read_file(results), ">earlier\nACGT\n") << message;
  }
}

TEST(Generate, ReadsALeadingZeroAsDecimal) {
  EXPECT_EQ(generate({"--prompt", "A", "--dna-only", "--max-new-tokens", "010"}).at(0).token_ids.size(), 10);
}

const Arguments kEndlessRun = {"generate", "--prompt", "A", "--dna-only", "--max-new-tokens", "30000", "--n", "100000"};

TEST(Generate, StreamsTextAndEndsOnCtrlC) {
  Process process(program(kEndlessRun));
  ASSERT_TRUE(eventually([&] { return !process.out().empty(); }));
  process.send(SIGINT);
  const Outcome outcome = process.wait();
  EXPECT_EQ(outcome.status, 128 + SIGINT);
  EXPECT_LT(outcome.out.size(), 30000);
}

TEST(Generate, EndsQuietlyWhenItsReaderLeaves) {
  const Outcome outcome = run_in_shell(R"("$@" | head -c 5)", kEndlessRun);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.out.size(), 5);
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("error")));
}

TEST(Generate, ReportsAFullDisk) {
  for (const char* script : {R"("$@" >/dev/full)", R"("$@" --output-file /dev/full)"}) {
    const Outcome outcome = run_in_shell(script, kEndlessRun);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("No space left on device"));
  }
}

TEST(Generate, ReportsAClosedStandardOutput) {
  const Outcome outcome = run_in_shell(R"("$@" >&-)", kEndlessRun);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("cannot write standard output: Bad file descriptor"));
}

TEST(Program, HasAVersionAndHelp) {
  EXPECT_THAT(run_replisome({"--version"}).out, testing::MatchesRegex("replisome [0-9]+\\.[0-9]+\\.[0-9]+\n"));
  EXPECT_THAT(run_replisome({"generate", "--help"}).out, HasSubstr("--prompt-file"));
  EXPECT_EQ(run_replisome({}).status, 2);
  EXPECT_THAT(run_replisome({"genrate"}).err, HasSubstr("unknown command or option 'genrate'"));
}

}  // namespace
}  // namespace replisome::cli
