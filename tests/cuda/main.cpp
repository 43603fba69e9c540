#include <gmock/gmock.h>

#include <string_view>

#include "engine/engine.h"

// The tests' program is its own split engines' ranks, since a second copy of the kernels would not fit the bundle.
int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "rank") return replisome::engine::run_rank();
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
