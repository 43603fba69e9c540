#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/state/cache.h"
#include "kernels/batch.h"

namespace replisome::engine {

/// Asks for named layer outputs. Each arrives as [rows][its width], laid out as in the reference.
struct LayerObserver {
  std::function<bool(const std::string& layer)> wants;
  std::function<void(const std::string& layer, std::vector<float> values)> receive;
};

/// One step, in device memory.
struct ForwardPass {
  kernels::Batch batch;
  const int32_t* tokens = nullptr;      // [batch.rows]
  const int32_t* logit_rows = nullptr;  // [logit_count], ascending. Past the last mixer only these rows are computed
  int logit_count = 0;
  float* logits = nullptr;  // [logit_count][vocabulary]
  const LayerObserver* observer = nullptr;
};

/// The most that one step may hold.
struct StepLimits {
  int sequences = 0;
  int rows = 0;
  int logit_rows = 0;
  int pages = 0;
};

class Model {
 public:
  virtual ~Model() = default;

  virtual int vocabulary() const = 0;
  /// Issues the step's operations, which advance the sequences' state in `cache`.
  virtual void forward(const ForwardPass& pass, const Cache& cache) = 0;
};

}  // namespace replisome::engine
