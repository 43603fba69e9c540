#include "kernels/cpu/parts.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace replisome::kernels::cpu {
namespace {

// Spelled out, since the compiler makes scalar code of add_row() with plain floats.
using Quad [[gnu::vector_size(16)]] = float;

Quad load_quad(const void* base, size_t offset) {
  Quad quad;
  std::memcpy(&quad, static_cast<const std::byte*>(base) + offset, sizeof(quad));
  return quad;
}

}  // namespace

void add_row(const AddOp& op, size_t row) {
  constexpr int kQuads = 4;  // a cache line, whose sums stay in registers
  const auto [input, parts, output, rows, width] = op;
  const size_t row_bytes = width * sizeof(float);
  for (size_t line = row * row_bytes; line < (row + 1) * row_bytes; line += kQuads * sizeof(Quad)) {
    Quad sums[kQuads];
    for (int i = 0; i < kQuads; ++i) sums[i] = load_quad(parts.first, line + i * sizeof(Quad));
    for (int rank = 1; rank < parts.count; ++rank) {
      const std::byte* part = parts.first + rank * parts.stride_bytes;
      for (int i = 0; i < kQuads; ++i) sums[i] += load_quad(part, line + i * sizeof(Quad));
    }
    for (int i = 0; i < kQuads; ++i) {
      const Quad total = load_quad(input, line + i * sizeof(Quad)) + sums[i];
      std::memcpy(static_cast<std::byte*>(output) + line + i * sizeof(Quad), &total, sizeof(total));
    }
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
