#include "tests/cli/generated.h"

#include <nlohmann/json.hpp>

namespace replisome::cli {
namespace {

std::string output_of(const Arguments& arguments, const std::string& input = {}) {
  const Outcome outcome = run_replisome(arguments, input);
  if (outcome.status != 0) throw std::runtime_error("status " + std::to_string(outcome.status) + ": " + outcome.err);
  return outcome.out;
}

}  // namespace

void PrintTo(const Generated& generated, std::ostream* stream) {
  *stream << generated.id << " (seed " << generated.seed << "): " << generated.completion;
}

std::vector<Generated> parse_generated(const std::string& jsonl) {
  std::vector<Generated> outputs;
  for (const std::string& text : lines_of(jsonl)) {
    const auto line = nlohmann::json::parse(text);
    outputs.push_back({line.at("id"), line.at("completion"), line.at("token_ids"),
                       line.value("/logprobs/completion_logprobs"_json_pointer, std::vector<double>()),
                       line.at("finish_reason"), line.at("seed")});
  }
  return outputs;
}

std::vector<Generated> generate(const Arguments& arguments, const std::string& input) {
  return parse_generated(output_of(Arguments{"generate", "--return-log-probs"} + arguments, input));
}

GreedyCases greedy_cases(const std::string& fixture) {
  const auto expected = nlohmann::json::parse(read_file(fixture + "/expected.json"));
  GreedyCases cases;
  for (const auto& greedy : expected.at("greedy")) {
    const nlohmann::json line = {{"prompt", greedy.at("prompt")}, {"max_new_tokens", greedy.at("token_ids").size()}};
    cases.prompt_file += line.dump() + "\n";
    cases.token_ids.push_back(greedy.at("token_ids"));
  }
  return cases;
}

int64_t status_sum(const std::string& coordinator, const std::string& role, const std::string& field) {
  const auto status = nlohmann::json::parse(output_of({"status", "--connect", coordinator, "--format", "json"}));
  int64_t sum = 0;
  for (const auto& worker : status.at("workers")) {
    if (worker.at("role") == role) sum += worker.at(field).get<int64_t>();
  }
  return sum;
}

}  // namespace replisome::cli
