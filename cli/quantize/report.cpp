#include "cli/quantize/report.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/io/json_line.h"
#include "cli/io/text.h"

namespace replisome::cli {
namespace {

using engine::LayerTrial;
using engine::PlanTrial;
using engine::Study;
using nlohmann::ordered_json;

constexpr int kReportVersion = 1;

std::string options_of(const Study& study, const PlanTrial& plan) {
  return engine::options_for_formats(plan.formats) + (study.fp8_kv ? " --kv-precision fp8" : "");
}

std::string mebibytes(size_t bytes) { return fmt::format("{:.2f}", static_cast<double>(bytes) / (1 << 20)); }

std::string layers_table(const Study& study) {
  std::vector<std::vector<std::string>> rows = {{"LAYER", "FORMAT", "MIB", "UNDERFLOW", "LEAST_SCALE", "GREATEST_SCALE",
                                                 "MSE", "REL_ERROR", "LOSS_CHANGE", "STD_ERROR", "DIVERGENCE",
                                                 "IN_PLAN"}};
  const auto brief = [](double value) { return fmt::format("{:.2e}", value); };
  for (const LayerTrial& trial : study.layers) {
    rows.push_back({std::to_string(trial.block + 1), name_of(trial.format), mebibytes(trial.bytes),
                    fmt::format("{:.3f}%", 100 * trial.errors.underflow_share()), brief(trial.errors.least_scale()),
                    brief(trial.errors.greatest_scale()), brief(trial.errors.mean_squared_error()),
                    fmt::format("{:.2f}%", 100 * trial.errors.relative_error()),
                    fmt::format("{:+.5f}", trial.change.mean), fmt::format("{:.5f}", trial.change.standard_error),
                    brief(trial.change.divergence), study.plan.formats[trial.block] == trial.format ? "yes" : "no"});
  }
  return study.layers.empty() ? "" : aligned(rows) + "\n";
}

std::string plans_table(const Study& study) {
  std::vector<std::vector<std::string>> rows = {
      {"MODEL", "MIB", "LOSS", "LOSS_CHANGE", "STD_ERROR", "PERPLEXITY", "PERPLEXITY_CHANGE", "OPTIONS"}};
  const auto add = [&](const char* name, const PlanTrial& plan) {
    const double loss = study.loss + plan.change.mean;
    rows.push_back({name, mebibytes(plan.bytes), fmt::format("{:.5f}", loss), fmt::format("{:+.5f}", plan.change.mean),
                    fmt::format("{:.5f}", plan.change.standard_error), fmt::format("{:.4f}", std::exp(loss)),
                    fmt::format("{:+.2f}%", 100 * std::expm1(plan.change.mean)), options_of(study, plan)});
  };
  for (const PlanTrial& plan : study.uniform) add(name_of(plan.formats.front()), plan);
  add("plan", study.plan);
  return aligned(rows);
}

void add_change(ordered_json& object, const engine::LossChange& change) {
  object["loss_change"] = change.mean;
  object["standard_error"] = change.standard_error;
  object["divergence"] = change.divergence;
}

ordered_json plan_json(const Study& study, const PlanTrial& plan) {
  std::vector<std::string> formats;
  for (const kernels::WeightFormat format : plan.formats) formats.emplace_back(name_of(format));
  const double loss = study.loss + plan.change.mean;
  ordered_json object{{"options", options_of(study, plan)},
                      {"formats", formats},
                      {"bytes", plan.bytes},
                      {"loss", loss},
                      {"perplexity", std::exp(loss)}};
  add_change(object, plan.change);
  return object;
}

}  // namespace

std::string study_table(const Study& study) {
  return fmt::format("{} ({}): a loss of {:.5f} nats on {} tokens\n\n{}{}", printable(study.model.name),
                     study.model.arithmetic, study.loss, study.tokens, layers_table(study), plans_table(study));
}

std::string study_json(const Study& study) {
  ordered_json report{{"format", "replisome-quantize"},
                      {"version", kReportVersion},
                      {"model", study.model.name},
                      {"fingerprint", study.model.fingerprint},
                      {"arithmetic", study.model.arithmetic},
                      {"kv_precision", study.fp8_kv ? "fp8" : "bf16"},
                      {"tokens", study.tokens},
                      {"loss", study.loss}};
  report["layers"] = ordered_json::array();
  for (const LayerTrial& trial : study.layers) {
    ordered_json layer{{"layer", trial.block + 1},
                       {"format", name_of(trial.format)},
                       {"bytes", trial.bytes},
                       {"underflow_share", trial.errors.underflow_share()},
                       {"least_scale", trial.errors.least_scale()},
                       {"greatest_scale", trial.errors.greatest_scale()},
                       {"mean_squared_error", trial.errors.mean_squared_error()},
                       {"relative_error", trial.errors.relative_error()}};
    add_change(layer, trial.change);
    report["layers"].push_back(std::move(layer));
  }
  for (const PlanTrial& plan : study.uniform) report["uniform"][name_of(plan.formats.front())] = plan_json(study, plan);
  report["plan"] = plan_json(study, study.plan);
  return json_line(report);
}

}  // namespace replisome::cli
