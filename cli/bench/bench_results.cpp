#include "cli/bench/bench_results.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/io/json_line.h"
#include "cli/io/text.h"

namespace replisome::cli {
namespace {

std::vector<std::string> table_row(const char* work, const BenchCase& run) {
  std::vector<std::string> row = {work, std::to_string(run.sequences), std::to_string(run.prompt_tokens),
                                  fmt::format("{:.1f}", run.tokens_per_s)};
  if (const auto& use = run.nearest_ceiling()) {
    const char* unit = run.memory_bound() ? "GB/s" : "GFLOP/s";
    row.push_back(fmt::format("{:.1f} {}", use->rate / 1e9, unit));
    row.push_back(fmt::format("{:.1f} {}", use->ceiling / 1e9, unit));
    row.push_back(fmt::format("{:.0f}%", 100 * use->share()));
  }
  if (run.unsplit_tokens_per_s) {
    row.push_back(fmt::format("{:.1f}", *run.unsplit_tokens_per_s));
    row.push_back(fmt::format("{:.2f}", run.unsplit_ratio()));
  }
  return row;
}

double peak_over_share(const RankMemory& rank, size_t share_bytes) {
  return static_cast<double>(rank.peak_bytes) / static_cast<double>(share_bytes);
}

std::string ranks_table(const BenchMemory& memory) {
  const auto mebibytes = [](size_t bytes) { return fmt::format("{} MiB", bytes >> 20); };
  std::vector<std::vector<std::string>> rows = {{"RANK", "HOST PEAK", "RESIDENT"}};
  if (memory.share_bytes) rows.front().insert(rows.front().end(), {"SHARE", "PEAK/SHARE"});
  for (const RankMemory& rank : memory.ranks) {
    rows.push_back({std::to_string(rows.size() - 1), mebibytes(rank.peak_bytes), mebibytes(rank.resident_bytes)});
    if (!memory.share_bytes) continue;
    rows.back().push_back(mebibytes(*memory.share_bytes));
    rows.back().push_back(fmt::format("{:.2f}", peak_over_share(rank, *memory.share_bytes)));
  }
  return aligned(rows);
}

nlohmann::ordered_json json_memory(const BenchMemory& memory) {
  nlohmann::ordered_json json{
      {"peak_bytes", memory.peak_bytes}, {"weight_bytes", memory.weight_bytes}, {"cache_bytes", memory.cache_bytes}};
  if (memory.gpu_bytes) json["gpu_bytes"] = *memory.gpu_bytes;
  if (memory.share_bytes) json["share_bytes"] = *memory.share_bytes;
  for (const RankMemory& rank : memory.ranks) {
    auto& entry = json["ranks"].emplace_back(
        nlohmann::ordered_json{{"peak_bytes", rank.peak_bytes}, {"resident_bytes", rank.resident_bytes}});
    if (memory.share_bytes) entry["peak_over_share"] = peak_over_share(rank, *memory.share_bytes);
  }
  return json;
}

nlohmann::ordered_json json_cases(const std::vector<BenchCase>& runs) {
  auto cases = nlohmann::ordered_json::array();
  for (const BenchCase& run : runs) {
    auto& entry = cases.emplace_back(nlohmann::ordered_json{
        {"sequences", run.sequences}, {"prompt_tokens", run.prompt_tokens}, {"tokens_per_s", run.tokens_per_s}});
    const auto add = [&](const std::string& unit, const std::optional<Utilization>& use) {
      if (use) entry.update({{unit, use->rate}, {"ceiling_" + unit, use->ceiling}});
    };
    add("flops_per_s", run.arithmetic);
    add("bytes_per_s", run.memory);
    if (const auto& use = run.nearest_ceiling()) entry["ceiling_share"] = use->share();
    if (run.unsplit_tokens_per_s) {
      entry.update({{"unsplit_tokens_per_s", *run.unsplit_tokens_per_s}, {"unsplit_ratio", run.unsplit_ratio()}});
    }
  }
  return cases;
}

}  // namespace

std::string bench_table(const BenchResults& results) {
  std::vector<std::vector<std::string>> rows = {{"WORK", "SEQUENCES", "PROMPT", "TOKENS/S"}};
  if (results.memory) rows.front().insert(rows.front().end(), {"RATE", "CEILING", "SHARE"});
  if (results.memory && results.memory->share_bytes) rows.front().insert(rows.front().end(), {"UNSPLIT", "RATIO"});
  for (const BenchCase& run : results.prefill) rows.push_back(table_row("prefill", run));
  for (const BenchCase& run : results.decode) rows.push_back(table_row("decode", run));
  std::string table = fmt::format("{} ({}){}\n{}", printable(results.model), printable(results.arithmetic),
                                  results.gpu.empty() ? "" : " on " + results.gpu, aligned(rows));
  if (const auto& memory = results.memory) {
    const bool is_split = !memory->ranks.empty();
    const char* of_gpu = is_split ? "rank 0's GPU" : "GPU";
    table += fmt::format("{} memory {} MiB, with {} MiB of weights and {} MiB of cache in use{}\n",
                         memory->gpu_bytes ? of_gpu : "peak", memory->gpu_bytes.value_or(memory->peak_bytes) >> 20,
                         memory->weight_bytes >> 20, memory->cache_bytes >> 20, is_split ? " on all ranks" : "");
    if (is_split) table += ranks_table(*memory);
  }
  return table;
}

std::string bench_json(const BenchResults& results) {
  nlohmann::ordered_json json{{"model", results.model}, {"arithmetic", results.arithmetic}};
  if (results.threads) json["threads"] = *results.threads;
  if (!results.gpu.empty()) json["gpu"] = results.gpu;
  json["prefill"] = json_cases(results.prefill);
  json["decode"] = json_cases(results.decode);
  if (results.memory) json["memory"] = json_memory(*results.memory);
  return json_line(json);
}

}  // namespace replisome::cli
