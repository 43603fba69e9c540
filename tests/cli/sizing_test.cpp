#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <fstream>
#include <iterator>

#include "engine/checkpoint/open_checkpoint.h"
#include "engine/memory_budget.h"
#include "engine/model/split.h"

// The manual's table of GPUs, against the engine's own sizes.
namespace replisome::engine {
namespace {

constexpr int kMostGpus = 8;

/// A worker with the default options of a GPU.
class Sizing {
 public:
  Sizing(const std::string& model, Precision precision, KvPrecision pages)
      : options_{.model = "random:" + model, .precision = precision, .kv_precision = pages},
        checkpoint_(open_checkpoint(options_.model)),
        blueprint_(blueprint_of(checkpoint_->architecture())),
        plan_(plan_precision(options_, *checkpoint_, true)) {}

  size_t working_bytes(bool sm90) const {
    DeviceChoice device = device_;
    device.sm90 = sm90;
    const Split split = split_of(blueprint_);
    const StateLayout layout = state_layout(blueprint_, split.own(), device.precision, plan_.fp8_kv);
    return MemoryBudget(*checkpoint_, options_, device, plan_, split, layout, 0).gpu_working_bytes();
  }

  double weight_gib() const { return static_cast<double>(weight_bytes(split_of(blueprint_))) / (1 << 30); }

  std::string cell(int tokens) const {
    return tokens > blueprint_.context ? "-" : fmt::format("{} / {}", gpus(tokens, 78), gpus(tokens, 139));
  }

 private:
  size_t weight_bytes(const Split& split) const { return model_bytes(checkpoint_->architecture(), plan_, split.own()); }

  bool holds(const Split& split, int tokens, size_t free_bytes) const {
    const StateLayout layout = state_layout(blueprint_, split.own(), device_.precision, plan_.fp8_kv);
    const MemoryBudget budget(*checkpoint_, options_, device_, plan_, split, layout, 0);
    const size_t taken = weight_bytes(split) + budget.gpu_working_bytes();
    return taken < free_bytes &&
           divide_cache(layout, free_bytes - taken, 2 * device_.max_batch, blueprint_.context).pages >=
               pages_for(tokens);
  }

  std::string gpus(int tokens, size_t free_gib) const {
    for (int ranks = 1; ranks <= kMostGpus; ++ranks) {
      int rank = 0;
      while (rank < ranks && holds(split_of(blueprint_, ranks, rank), tokens, free_gib << 30)) ++rank;
      if (rank == ranks) return std::to_string(ranks);
    }
    return fmt::format(">{}", kMostGpus);
  }

  EngineOptions options_;
  DeviceChoice device_{.gpu = kernels::cuda::Gpu{}, .prefill_chunk = 4096, .max_batch = 128};
  std::unique_ptr<Checkpoint> checkpoint_;
  Blueprint blueprint_;
  PrecisionPlan plan_;
};

TEST(Sizing, Sm90sKernelsNeedRoomToWidenTheLargestNarrowMatrix) {
  const Sizing narrow("llama3_8b", Precision::kNvfp4, KvPrecision::kBf16);
  EXPECT_EQ(narrow.working_bytes(true) - narrow.working_bytes(false), size_t{2} * 14336 * 4096 * 2);
  const Sizing wide("llama3_8b", Precision::kBf16, KvPrecision::kBf16);
  EXPECT_EQ(wide.working_bytes(true), wide.working_bytes(false));
}

TEST(Sizing, TheManualsTableIsTheEnginesOwn) {
  std::string table;
  for (const char* model : {"evo2_1b_base", "evo2_7b", "evo2_20b", "evo2_40b", "llama3_8b"}) {
    for (const auto& [name, precision] :
         {std::pair("bf16", Precision::kBf16), {"fp8", Precision::kFp8}, {"nvfp4", Precision::kNvfp4}}) {
      const Sizing wide(model, precision, KvPrecision::kBf16);
      const Sizing narrow(model, precision, KvPrecision::kFp8);
      table += fmt::format("| `{}` | {} | {:.1f} | {} | {} | {} | {} |\n", model, name, wide.weight_gib(),
                           wide.cell(1 << 13), wide.cell(1 << 17), wide.cell(1 << 20), narrow.cell(1 << 20));
    }
  }
  std::ifstream file(REPLISOME_SOURCE "/docs/splitting.md");
  const std::string manual(std::istreambuf_iterator<char>(file), {});
  EXPECT_TRUE(manual.find("---|\n" + table + "\n") != std::string::npos) << "its rows should be\n" << table;
}

}  // namespace
}  // namespace replisome::engine
