#include "cli/status/status_format.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "cli/io/json_line.h"
#include "cli/io/text.h"
#include "engine/model/layer_formats.h"

namespace replisome::cli {
namespace {

const char* name_of(WorkerRole role) { return role == WorkerRole::kPrefill ? "prefill" : "decode"; }

}  // namespace

std::string status_table(const ClusterStatus& status) {
  std::vector<std::vector<std::string>> rows = {{"ROLE", "ADDRESS", "HEALTHY", "DRAINING", "RUNNING", "WAITING",
                                                 "PAGES", "SLOTS", "HANDOFFS", "MODEL", "LAYERS"}};
  const bool any_drafts = std::any_of(status.workers.begin(), status.workers.end(),
                                      [](const WorkerStatus& worker) { return !worker.drafter.empty(); });
  if (any_drafts) rows.front().emplace_back("DRAFTER");
  for (const WorkerStatus& worker : status.workers) {
    rows.push_back({name_of(worker.role), worker.address, worker.healthy ? "yes" : "no", worker.draining ? "yes" : "no",
                    std::to_string(worker.running), std::to_string(worker.waiting),
                    fmt::format("{}/{}", worker.pages_in_use, worker.pages),
                    fmt::format("{}/{}", worker.slots_in_use, worker.slots), std::to_string(worker.handoffs),
                    fmt::format("{} ({})", worker.model.name, worker.model.arithmetic),
                    worker.layer_formats.empty() ? "-" : engine::summarize_layers(worker.layer_formats)});
    if (any_drafts) rows.back().push_back(worker.drafter.empty() ? "-" : worker.drafter);
  }
  return aligned(rows);
}

std::string status_json(const ClusterStatus& status) {
  using nlohmann::ordered_json;
  ordered_json workers = ordered_json::array();
  for (const WorkerStatus& worker : status.workers) {
    workers.push_back({{"role", name_of(worker.role)},
                       {"address", worker.address},
                       {"healthy", worker.healthy},
                       {"draining", worker.draining},
                       {"running", worker.running},
                       {"waiting", worker.waiting},
                       {"pages_in_use", worker.pages_in_use},
                       {"pages", worker.pages},
                       {"slots_in_use", worker.slots_in_use},
                       {"slots", worker.slots},
                       {"preemptions", worker.preemptions},
                       {"handoffs", worker.handoffs},
                       {"handoff_bytes", worker.handoff_bytes},
                       {"model",
                        {{"name", worker.model.name},
                         {"fingerprint", worker.model.fingerprint},
                         {"precision", worker.model.precision},
                         {"arithmetic", worker.model.arithmetic},
                         {"family", worker.model.family},
                         {"token_per_base", worker.model.token_per_base},
                         {"layer_formats", worker.layer_formats}}}});
    if (!worker.drafter.empty()) {
      workers.back()["drafter"] = {{"name", worker.drafter}, {"fingerprint", worker.drafter_fingerprint}};
    }
  }
  return json_line(ordered_json{{"workers", workers}});
}

}  // namespace replisome::cli
