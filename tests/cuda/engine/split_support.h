#pragma once

#include <gtest/gtest.h>

#include "kernels/cuda/cuda_backend.h"
#include "tests/cuda/engine/support.h"
#include "tests/cuda/executor/scoped_variable.h"

namespace replisome::engine {

/// Tests of two ranks. The host executor is told to pretend two GPUs; a real machine may lack them.
class OnTwoGpus : public ::testing::Test {
 protected:
  void SetUp() override {
    if (kernels::cuda::open_gpu().visible < 2) GTEST_SKIP() << "a split needs two GPUs, and this process sees one";
  }

  static EngineOptions split(const std::string& fixture, bool deterministic = false) {
    EngineOptions options = on_gpu(fixture, deterministic);
    options.tensor_parallel = 2;
    return options;
  }

 private:
  executor::ScopedVariable devices_{"REPLISOME_EXECUTOR_DEVICES", "2"};
};

}  // namespace replisome::engine
