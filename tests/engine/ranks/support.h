#pragma once

#include "tests/engine/jobs.h"
#include "tests/support/fixtures.h"

namespace replisome::engine {

inline EngineOptions on_ranks(int ranks, EngineOptions options) {
  options.tensor_parallel = ranks;
  options.threads = 1;
  options.rank_command = {REPLISOME_TEST_RANK};
  return options;
}

/// Evo 2 with seven heads and seeded weights.
inline EngineOptions wider(EngineOptions options) {
  options.model = "random:" + testing::fixtures_folder() + "/seven-heads.yml";
  return options;
}

}  // namespace replisome::engine
