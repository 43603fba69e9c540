#include "kernels/cpu/linear.h"

#include <algorithm>
#include <stdexcept>

#include "kernels/cpu/parts.h"

namespace replisome::kernels::cpu {
namespace {

// A task's rows, its sums and a block of weights share the second-level cache.
constexpr int kTaskRows = 128;
constexpr int kTaskColumns = 240;
constexpr int kTasksPerThread = 16;

/// In words. An odd number of cache lines keeps the rows of a tile in different cache sets.
size_t prepared_stride(RowFormat format, int inputs) {
  const int words = format == RowFormat::kPairs ? inputs / 2 : format == RowFormat::kHopper ? inputs * 3 / 2 : inputs;
  return static_cast<size_t>(divide_up(words, 16) | 1) * 16;
}

RowFormat row_format(const Workers& workers, const LinearOp& op) {
  if (op.hopper_input_scale) return RowFormat::kHopper;
  return workers.precision == ElementType::kBf16 ? workers.isa.products.bf16_rows : RowFormat::kFloat;
}

/// More panels side by side draw more from memory, but a small matrix must also divide evenly among the threads.
int streams_for_one_row(const PackedMatrix& matrix, int threads) {
  const auto duration = [&](int streams) {
    return divide_up(divide_up(matrix.panels, streams), threads) *
           (3 * streams + 1);  // a task costs a third of a panel
  };
  int best = kPanelStreams;
  for (int streams = best - matrix.halves; streams > 0; streams -= matrix.halves) {
    if (duration(streams) < duration(best)) best = streams;
  }
  return best;
}

int panels_per_task(const Workers& workers, const PackedMatrix& matrix, int rows, int row_blocks) {
  const int threads = workers.pool.threads();
  if (rows == 1) return streams_for_one_row(matrix, threads);
  const int balanced = matrix.panels * row_blocks / (threads * kTasksPerThread);
  return std::max(1, std::min(balanced, kTaskColumns / workers.isa.products.panel_width) / matrix.halves) *
         matrix.halves;
}

}  // namespace

size_t prepared_bytes(int rows, int inputs) {
  return rows * prepared_stride(RowFormat::kHopper, inputs) * sizeof(uint32_t);
}

void run_linear(Workers& workers, const LinearOp& op, std::byte* prepared) {
  if (op.rows == 0) return;
  const Products& products = workers.isa.products;
  const auto& matrix = static_cast<const PackedMatrix&>(*op.matrix);
  if (op.hopper_input_scale && (matrix.format != PanelFormat::kFp8 || matrix.inputs % 32 != 0)) {
    throw std::invalid_argument("Hopper's FP8 sum needs FP8 weights, and a multiple of 32 inputs");
  }
  const bool adds = op.addends.count > 0;
  if (adds && (!op.norm || op.sum == nullptr)) throw std::invalid_argument("addends need a norm, and room for the sum");
  const RowFormat format = row_format(workers, op);
  const bool lowered = matrix.format == PanelFormat::kFp8 && format != RowFormat::kHopper;
  const float output_scale = lowered ? op.output_scale * kE4m3Lowering : op.output_scale;
  const size_t stride = prepared_stride(format, matrix.inputs);
  auto* const rows = reinterpret_cast<uint32_t*>(prepared);

  const Norm norm = op.norm.value_or(Norm{});
  const AddOp addition{op.input, op.addends, op.sum, op.rows, matrix.inputs};
  const auto* const input = static_cast<const float*>(adds ? op.sum : op.input);
  for_each_row(workers, op.rows, matrix.inputs, [&](size_t row) {
    if (adds) add_row(addition, row);  // which leaves the row in the first-level cache
    products.prepare_row({input + row * matrix.inputs, norm.scale, norm.eps, norm.eps_in_root,
                          op.hopper_input_scale.value_or(1), matrix.inputs, format, rows + row * stride});
  });

  const int task_rows =
      divide_up(divide_up(op.rows, divide_up(op.rows, kTaskRows)), products.tile_rows) * products.tile_rows;
  const int row_blocks = divide_up(op.rows, task_rows);
  const int task_panels = panels_per_task(workers, matrix, op.rows, row_blocks);
  // Consecutive tasks share their weights, which then come from memory once.
  workers.pool.run(row_blocks * divide_up(matrix.panels, task_panels), [&](int task, int thread) {
    const size_t first_row = task % row_blocks * task_rows;
    const int row_count = std::min(task_rows, op.rows - static_cast<int>(first_row));
    const int first_panel = task / row_blocks * task_panels;
    const int panel_count = std::min(task_panels, matrix.panels - first_panel);
    const int first_column = first_panel / matrix.halves * products.panel_width;
    auto* sums = reinterpret_cast<float*>(workers.scratch(thread));
    products.multiply({rows + first_row * stride, stride, row_count, format, matrix.format, matrix.panel(first_panel),
                       matrix.panel_bytes, panel_count, matrix.inputs, sums});
    products.finish({.sums = sums,
                     .row_count = row_count,
                     .panel_count = panel_count,
                     .gated = matrix.halves == 2,
                     .gate = op.gate,
                     .scale = output_scale,
                     .round = format == RowFormat::kHopper,
                     .add = op.destination == Destination::kResidual,
                     .bias = op.bias != nullptr ? op.bias + first_column : nullptr,
                     .output = static_cast<float*>(op.output) + first_row * matrix.outputs + first_column,
                     .output_stride = static_cast<size_t>(matrix.outputs),
                     .columns = matrix.outputs - first_column});
  });
}

void run_norm(Workers& workers, const NormOp& op) {
  for_each_row(workers, op.rows, op.width, [&](size_t row) {
    workers.isa.products.prepare_row({static_cast<const float*>(op.input) + row * op.width, op.norm.scale, op.norm.eps,
                                      op.norm.eps_in_root, 1, op.width, RowFormat::kFloat,
                                      static_cast<uint32_t*>(op.output) + row * op.width});
  });
}

}  // namespace replisome::kernels::cpu
