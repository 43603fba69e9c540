#include <algorithm>
#include <stdexcept>
#include <string>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/part_sum.h"
#include "kernels/cuda/parts.h"

namespace replisome::kernels::cuda {
namespace {

constexpr int kPartThreads = 256;

__global__ void __launch_bounds__(kPartThreads) add_parts(const AddOp op) { add_own_run(op, blockIdx.x); }

struct Joining {
  Parts parts;
  uint4* output;
  int rows;
  uint32_t starts[kMostRanks + 1];  // of each part in a row of the output, in 16 bytes; then that row's end
};

/// Blocks are [piece of a part][part].
__global__ void __launch_bounds__(kPartThreads) join_parts(const Joining task) {
  const int part = static_cast<int>(blockIdx.y);
  const size_t start = task.starts[part];
  const size_t length = task.starts[part + 1] - start;
  const size_t at = size_t{blockIdx.x} * kPartThreads + threadIdx.x;
  if (at >= task.rows * length) return;
  store_run(task.output + at / length * task.starts[task.parts.count] + start + at % length,
            load_run(values_of(task.parts, part) + at * kRun));
}

void require_whole_runs(const char* what, int64_t bytes) {
  if (bytes >= 0 && bytes % sizeof(uint4) == 0) return;
  throw std::invalid_argument(std::string(what) + " must be a multiple of 16 bytes, and is " + std::to_string(bytes));
}

void require_usable_parts(const Parts& parts) {
  if (parts.count < 1 || parts.count > kMostRanks) {
    throw std::invalid_argument("an exchange has 1 to " + std::to_string(kMostRanks) + " parts, and this one has " +
                                std::to_string(parts.count));
  }
  if (parts.count > 1) require_whole_runs("the distance between parts", static_cast<int64_t>(parts.stride_bytes));
}

}  // namespace

void require_a_usable(const AddOp& op) {
  require_usable_parts(op.parts);
  require_whole_runs("a row to add", op.width * int64_t{sizeof(Bf16)});
  if (op.output == nullptr || op.output == op.input) {
    throw std::invalid_argument("the sum of an input and parts needs an array of its own");
  }
}

void run_add(const Context& context, const AddOp& op) {
  require_a_usable(op);
  launch(context, "sum of parts", add_parts, dim3(blocks_to_add(op, kPartThreads)), kPartThreads, op);
}

void run_join(const Context& context, const JoinOp& op) {
  require_usable_parts(op.parts);
  Joining task{op.parts, static_cast<uint4*>(op.output), op.rows, {}};
  size_t longest = 0;
  for (int part = 0; part < op.parts.count; ++part) {
    require_whole_runs("a row to join", op.row_bytes[part]);
    const uint32_t length = op.row_bytes[part] / sizeof(uint4);
    task.starts[part + 1] = task.starts[part] + length;
    longest = std::max<size_t>(longest, length);
  }
  launch(context, "join of parts", join_parts, dim3(divide_up(longest * op.rows, kPartThreads), op.parts.count),
         kPartThreads, task);
}

}  // namespace replisome::kernels::cuda
