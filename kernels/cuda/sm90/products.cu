// Products of many rows on sm_90, with the gate, bias and residual applied to the sums in their registers.
//
// A pair of blocks stays on its multiprocessors and takes tiles of 256 x 256 sums in turn. Each block has half of the
// rows, and fetches half of the weights for both. A sum is one chain along the inputs, 16 at a time.
#include <algorithm>
#include <stdexcept>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/linear/epilogue.h"
#include "kernels/cuda/sm90/slab.h"

namespace replisome::kernels::cuda::products {
namespace {

using sm90::Slab;

constexpr int kPairTile = 256;
constexpr int kBlockRows = kPairTile / 2;
constexpr int kPairStages = 4;
/// The height of a band, in tiles. An H100's 66 pairs then cover a square.
constexpr int kBandPairs = 8;

struct PairProduct {
  sm90::TensorMap input;
  sm90::TensorMap weights;
  sm90::TensorMap output;
  Epilogue epilogue;
  int inputs;
};

struct PairShared {
  struct Stage {
    Slab<kBlockRows> input;
    Slab<kPairTile> weights;
  } stages[kPairStages];
  Slab<sm90::kWarpRows> outputs[sm90::kMultiplyingWarps][2];
  sm90::Ring<kPairStages> ring;
};

using TileSums = float[kPairTile / 8][4];

__device__ __forceinline__ int half_of_pair() { return static_cast<int>(blockIdx.x % 2); }

/// Calls `use(the block's first row, first column)` for each of the pair's tiles. Consecutive tiles go down a band of
/// rows before they move to the next columns, so those that run together share their operands in the cache.
template <class Use>
__device__ __forceinline__ void for_own_tiles(const PairProduct& task, const Use& use) {
  const int down = divide_up(task.epilogue.rows, kPairTile);
  const int across = divide_up(task.epilogue.columns, kPairTile);
#pragma unroll 1
  for (int tile = static_cast<int>(blockIdx.x / 2); tile < down * across; tile += static_cast<int>(gridDim.x / 2)) {
    const int above = tile / (kBandPairs * across) * kBandPairs;
    const int in_band = tile - above * across;
    const int height = min(down - above, +kBandPairs);
    use((above + in_band % height) * kPairTile + half_of_pair() * kBlockRows, in_band / height * kPairTile);
  }
}

__device__ __forceinline__ void fetch_stages(const PairProduct& task, PairShared& shared) {
  const int own_line = half_of_pair() * kBlockRows;
  unsigned turn = 0;
  for_own_tiles(task, [&](int row, int column) {
#pragma unroll 1
    for (int input = 0; input < task.inputs; input += sm90::kLineValues, ++turn) {
      PairShared::Stage& stage = shared.stages[turn % kPairStages];
      sm90::Barrier& written = shared.ring.written(turn);
      shared.ring.wait_to_write(turn);
      sm90::arrive_expecting(written, sizeof(stage));
      sm90::load_box(&stage.input, task.input, input, row, written);
      sm90::load_box_for_pair(stage.weights.runs[own_line], task.weights, input, column + own_line, written);
    }
  });
  // The block must outlive the other's last arrival here.
  for (int stage = 0; stage < kPairStages; ++stage) shared.ring.wait_to_write(turn + stage);
}

__device__ __forceinline__ void sum_tile(TileSums& sums, int inputs, PairShared& shared, int group, unsigned& turn) {
#pragma unroll 1
  for (int input = 0; input < inputs; input += sm90::kLineValues, ++turn) {
    const PairShared::Stage& stage = shared.stages[turn % kPairStages];
    shared.ring.wait_to_read(turn);
    sm90::begin_products();
#pragma unroll
    for (int step = 0; step < sm90::kLineSteps; ++step) {
      const uint64_t rows = stage.input.operand(group * sm90::kGroupRows, step);
      sm90::start_product(sums, rows, stage.weights.operand(0, step), input + step > 0);
    }
    sm90::commit_products();
    sm90::wait_for_products<1>();
    if (input > 0) sm90::arrive_in_pair(shared.ring.read(turn - 1));
  }
  sm90::wait_for_products<0>();
  sm90::pin(sums);
  sm90::arrive_in_pair(shared.ring.read(turn - 1));
}

/// The lane's pair of each run of a line, as far as there are `values`.
__device__ __forceinline__ void load_own_pairs(uint32_t (&pairs)[sm90::kLineRuns], const Bf16* line, int values) {
  const auto* own = reinterpret_cast<const uint32_t*>(line) + lane_index() % 4;
#pragma unroll
  for (int run = 0; run < sm90::kLineRuns; ++run) pairs[run] = run * kRun < values ? own[run * kRun / 2] : 0;
}

/// A warp's 16 rows leave a slab at a time. kAdds says that there may be a bias or a residual.
template <bool kGated, Gate kGate, bool kAdds>
__device__ __forceinline__ void write_tile(const TileSums& sums, const PairProduct& task,
                                           Slab<sm90::kWarpRows> (&slabs)[2], int first_row, int first_column) {
  constexpr int kHalves = kGated ? 2 : 1;
  Epilogue epilogue = task.epilogue;  // with constants, so that result_of() has no branches
  epilogue.gated = kGated;
  epilogue.gate = kGate;
  epilogue.round = false;
  const int line = lane_index() / 4;
  const int pair = lane_index() % 4;
#pragma unroll
  for (int slab = 0; slab < kPairTile / kHalves / sm90::kLineValues; ++slab) {
    const int first_output = first_column / kHalves + slab * sm90::kLineValues;
    uint32_t biases[sm90::kLineRuns] = {};
    uint32_t residuals[2][sm90::kLineRuns] = {};
    const int outputs_left = epilogue.outputs() - first_output;
    if (outputs_left <= 0) return sm90::wait_for_stores<0>();  // the next tile begins with the first slab again
    if (kAdds && epilogue.bias != nullptr) load_own_pairs(biases, epilogue.bias + first_output, outputs_left);
    if (kAdds && epilogue.destination == Destination::kResidual) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const size_t row = min(first_row + line + 8 * half, epilogue.rows - 1);
        load_own_pairs(residuals[half],
                       static_cast<const Bf16*>(epilogue.output) + row * epilogue.outputs() + first_output,
                       outputs_left);
      }
    }
    sm90::wait_for_stores<1>();
#pragma unroll
    for (int i = 0; i < 2 * sm90::kLineRuns; ++i) {
      const int run = i / 2;
      const int half = i % 2;
      const float* a = sums[(slab * sm90::kLineRuns + run) * kHalves] + 2 * half;
      const float* b = sums[(slab * sm90::kLineRuns + run + 1) * kHalves - 1] + 2 * half;
      reinterpret_cast<uint32_t*>(&slabs[slab % 2].run(line + 8 * half, run))[pair] =
          pack_bf16(result_of(epilogue, a[0], b[0], first_of(biases[run]), first_of(residuals[half][run])),
                    result_of(epilogue, a[1], b[1], second_of(biases[run]), second_of(residuals[half][run])));
    }
    sm90::publish_shared();
    sm90::store_box(task.output, first_output, first_row, &slabs[slab % 2]);
  }
}

__device__ __forceinline__ void multiply_stages(const PairProduct& task, PairShared& shared, int warp) {
  const Epilogue& epilogue = task.epilogue;
  unsigned turn = 0;
  TileSums sums = {};
  for_own_tiles(task, [&](int block_row, int column) {
    const int row = block_row + warp * sm90::kWarpRows;
    sum_tile(sums, task.inputs, shared, warp / sm90::kGroupWarps, turn);
    auto& slabs = shared.outputs[warp];
    if (!epilogue.gated && epilogue.adds()) {
      write_tile<false, Gate::kProduct, true>(sums, task, slabs, row, column);
    } else if (!epilogue.gated) {
      write_tile<false, Gate::kProduct, false>(sums, task, slabs, row, column);
    } else if (epilogue.gate == Gate::kGelu) {
      write_tile<true, Gate::kGelu, false>(sums, task, slabs, row, column);
    } else if (epilogue.gate == Gate::kSilu) {
      write_tile<true, Gate::kSilu, false>(sums, task, slabs, row, column);
    } else {
      write_tile<true, Gate::kProduct, false>(sums, task, slabs, row, column);
    }
  });
  sm90::wait_for_stores<0>();
}

__global__ void __launch_bounds__(sm90::kBlockThreads, 1)
    multiply_pair_tiles(const __grid_constant__ PairProduct task) {
  auto& shared = shared_memory<PairShared>();
  if (threadIdx.x == 0) shared.ring.start(1, 2 * sm90::kMultiplyingWarps);
  sm90::sync_pair();
  wait_for_earlier_kernels();
  const int warp = sm90::uniform_warp_index();
  if (warp < sm90::kGroupWarps) {
    sm90::lower_registers<sm90::kFetchingRegisters>();
    if (warp == 0) fetch_stages(task, shared);
  } else {
    sm90::raise_registers<sm90::kMultiplyingRegisters>();
    multiply_stages(task, shared, warp - sm90::kGroupWarps);
  }
}

}  // namespace

bool pairs_can_make(const Context& context, const Epilogue& epilogue) {
  if (!context.options.sm90 || epilogue.destination == Destination::kFp32 || epilogue.round) return false;
  return !epilogue.gated || (epilogue.gate != Gate::kFirst && epilogue.gate != Gate::kSecond && !epilogue.adds());
}

double busy_share_of_pairs(const Context& context, const Epilogue& epilogue) {
  const int pairs = std::max(context.gpu.multiprocessors / 2, 1);
  const int turns = divide_up(divide_up(epilogue.rows, kPairTile) * divide_up(epilogue.columns, kPairTile), pairs);
  return 1.0 * epilogue.rows * epilogue.columns / kPairTile / kPairTile / pairs / std::max(turns, 1);
}

void multiply_in_pairs(const Context& context, const Product& product) {
  const Epilogue& epilogue = product.epilogue;
  if (product.format != WeightFormat::kBf16 || !pairs_can_make(context, epilogue)) {
    throw std::invalid_argument("the pairs of sm_90 cannot make this product");
  }
  const PairProduct task{sm90::map_of(product.input, epilogue.rows, product.inputs, kBlockRows),
                         sm90::map_of(product.weights, epilogue.columns, product.inputs, kBlockRows),
                         sm90::map_of(epilogue.output, epilogue.rows, epilogue.outputs(), sm90::kWarpRows), epilogue,
                         product.inputs};
  const int tiles = divide_up(epilogue.rows, kPairTile) * divide_up(epilogue.columns, kPairTile);
  const int pairs = std::clamp(context.gpu.multiprocessors / 2, 1, tiles);
  launch<PairShared, kMostSharedBytesOfSm90>(context, "product by pairs", multiply_pair_tiles, dim3(2 * pairs),
                                             sm90::kBlockThreads, task, {.early = true, .in_pairs = true});
}

}  // namespace replisome::kernels::cuda::products
