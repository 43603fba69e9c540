#include "kernels/cpu/parts.h"

#include <algorithm>
#include <numeric>

namespace replisome::kernels::cpu {

void add_row(const AddOp& op, size_t row) {
  constexpr int kLine = 16;  // floats whose sums stay in registers
  const Parts parts = op.parts;
  const auto* input = static_cast<const float*>(op.input);
  auto* output = static_cast<float*>(op.output);
  const auto part = [&](int rank) { return reinterpret_cast<const float*>(parts.first + rank * parts.stride_bytes); };
  const size_t end = (row + 1) * op.width;
  for (size_t first = row * op.width; first < end; first += kLine) {
    float sums[kLine];
    for (int i = 0; i < kLine; ++i) sums[i] = part(0)[first + i];
    for (int rank = 1; rank < parts.count; ++rank) {
      for (int i = 0; i < kLine; ++i) sums[i] += part(rank)[first + i];
    }
    for (int i = 0; i < kLine; ++i) sums[i] += input[first + i];
    for (int i = 0; i < kLine; ++i) output[first + i] = sums[i];
  }
}

void run_add(Workers& workers, const AddOp& op) {
  for_each_row(workers, op.rows, op.width, [&](size_t row) { add_row(op, row); });
}

void run_join(Workers& workers, const JoinOp& op) {
  const int joined_bytes = std::accumulate(op.row_bytes.begin(), op.row_bytes.begin() + op.parts.count, 0);
  for_each_row(workers, op.rows, std::max(joined_bytes / int{sizeof(float)}, 1), [&](size_t row) {
    std::byte* to = static_cast<std::byte*>(op.output) + row * joined_bytes;
    for (int rank = 0; rank < op.parts.count; ++rank) {
      const size_t bytes = op.row_bytes[rank];
      to = std::copy_n(op.parts.first + rank * op.parts.stride_bytes + row * bytes, bytes, to);
    }
  });
}

}  // namespace replisome::kernels::cpu
