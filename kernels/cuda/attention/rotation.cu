#include "kernels/cuda/attention/fp8_token.h"
#include "kernels/cuda/attention/launches.h"
#include "kernels/cuda/attention/places.h"
#include "kernels/cuda/attention/rotation.h"
#include "kernels/cuda/launch.h"

namespace replisome::kernels::cuda::paged {
namespace {

constexpr int kRotationThreads = 128;

template <int kHeadSize>
struct RowRotations {
  Rotation of_pair[kHeadSize / 2];
};

struct RotationLaunch {
  AttentionOp op;
  int least_rows;
};

/// A block for each row. A thread takes the same run of pairs in every head that it visits.
template <int kHeadSize, bool kFp8>
__global__ void __launch_bounds__(kRotationThreads) rotate_and_store(const RotationLaunch given) {
  let_next_kernel_start();
  wait_for_earlier_kernels();
  const AttentionOp& op = given.op;
  constexpr int kPairs = kHeadSize / 2;
  constexpr int kHeadThreads = kPairs / kRun;
  const int row = static_cast<int>(blockIdx.x);
  const int thread = static_cast<int>(threadIdx.x);
  const Place place = place_of(op.batch, row, [&](const Span& span) { return op.batch.decoding() ? 1 : span.rows; });
  if (place.sequence == op.batch.sequences) return;
  const Span span = op.batch.spans[place.sequence];
  if (span.rows < given.least_rows) return;
  const int position = span.position + place.offset;
  const int32_t page_number = op.batch.pages[span.first_page + position / kPageTokens];

  auto& shared = shared_memory<RowRotations<kHeadSize>>();
  if (thread < kPairs) shared.of_pair[thread] = rotation_at(position, op.position_scale, op.frequencies[thread]);
  __syncthreads();
  const int token = position % kPageTokens;
  if constexpr (kFp8) {
    for (int block = warp_index(); block < 2 * op.kv_heads; block += kRotationThreads / kWarpLanes) {
      store_fp8_token<kHeadSize>(op, row, block / 2, block % 2 == 1, page_number, token,
                                 [&](int pair) { return shared.of_pair[pair]; });
    }
  }

  const int column = thread % kHeadThreads * kRun;
  Rotation rotations[kRun];
#pragma unroll
  for (int i = 0; i < kRun; ++i) rotations[i] = shared.of_pair[column + i];

  const int first_value = op.heads + op.kv_heads;
  const int heads = kFp8 ? op.heads : first_value + op.kv_heads;
  const auto in_page = [&](int kv_head, int row_of_blocks) {
    return token_in<kHeadSize>(keys_of<kHeadSize, kFp8>(op, page_number, kv_head), row_of_blocks) + column;
  };
  const int first_head = op.store_only ? op.heads : 0;
  for (int head = first_head + thread / kHeadThreads; head < heads; head += kRotationThreads / kHeadThreads) {
    Bf16* to = input_of<kHeadSize>(op, row, head) + column;
    uint4 first_run = load_run(to);
    uint4 second_run = load_run(to + kPairs);
    if (head < first_value) {
      float first[kRun];
      float second[kRun];
      unpack_run(first, first_run);
      unpack_run(second, second_run);
#pragma unroll
      for (int i = 0; i < kRun; ++i) rotations[i].apply(first[i], second[i]);
      first_run = pack_run(first);
      second_run = pack_run(second);
      if (head >= op.heads) to = in_page(head - op.heads, token);
    } else {
      to = in_page(head - first_value, kPageTokens + token);
    }
    store_run(to, first_run);
    store_run(to + kPairs, second_run);
  }
}

}  // namespace

void launch_rotation(const Context& context, const AttentionOp& op, int least_rows) {
  const RotationLaunch rotation{op, least_rows};
  for_page_type(op, [&]<int kHeadSize, bool kFp8>() {
    launch<RowRotations<kHeadSize>>(context, "attention's rotation", rotate_and_store<kHeadSize, kFp8>,
                                    dim3(rotation.op.batch.rows), kRotationThreads, rotation, {.early = true});
  });
}

}  // namespace replisome::kernels::cuda::paged
