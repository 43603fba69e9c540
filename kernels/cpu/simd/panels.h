#pragma once

#include "kernels/cpu/isa.h"
#include "kernels/cpu/simd/tile.h"

namespace replisome::kernels::cpu::simd {

template <class S>
constexpr int kPanelWidth = S::kTileVectors* S::kLanes;

/// One row is bound by memory, and a core draws more from several streams than from one: this reads up to kPanels
/// panels side by side.
template <class S, Operands kOperands, int kPanels>
void multiply_one_row(const uint32_t* row, const uint32_t* panels, int panel_count, int steps, float* output) {
  constexpr int kWidth = kPanelWidth<S>;
  constexpr size_t kStepBytes = kWidth * sizeof(uint32_t);
  constexpr size_t kAheadBytes = 1024;  // the hardware's prefetcher starts anew at each page and each short panel
  const size_t panel_words = static_cast<size_t>(steps) * kWidth;
  for (; panel_count >= kPanels; panel_count -= kPanels, panels += kPanels * panel_words) {
    Floats<S> sums[kPanels][1][S::kTileVectors] = {};
    for (int step = 0; step < steps; ++step) {
      const size_t ahead = distance_ahead(kAheadBytes, (steps - step) * kStepBytes, kPanels, steps * kStepBytes);
      REPLISOME_UNROLL
      for (int panel = 0; panel < kPanels; ++panel) {
        const uint32_t* columns = panels + panel * panel_words + step * kWidth;
        REPLISOME_UNROLL
        for (size_t line = 0; line < kStepBytes; line += 64) {
          __builtin_prefetch(bits_as<const void*>(bits_as<uintptr_t>(columns) + ahead + line));
        }
        multiply_step<S, kOperands>(sums[panel], row + step * kRowWordsPerStep<kOperands>, 0, columns);
      }
    }
    REPLISOME_UNROLL
    for (int v = 0; v < kPanels * S::kTileVectors; ++v, output += S::kLanes) {
      store(output, sums[v / S::kTileVectors][0][v % S::kTileVectors]);
    }
  }
  if constexpr (kPanels > 1) multiply_one_row<S, kOperands, kPanels - 1>(row, panels, panel_count, steps, output);
}

/// Rows that fit one tile take each panel in one pass, with their sums in registers throughout.
template <class S, Operands kOperands>
void multiply_one_tile(const MultiplyPanels& task) {
  constexpr int kWidth = kPanelWidth<S>;
  for (int panel = 0; panel < task.panel_count; ++panel) {
    const std::byte* weights = task.panels + panel * task.panel_bytes;
    multiply_tile<S, kOperands, S::kTileRows, S::kTileVectors, kWidth, PrefetchPages>(
        {.rows = task.rows,
         .row_stride = task.row_stride,
         .columns = reinterpret_cast<const uint32_t*>(weights),
         .steps = task.inputs / kInputsPerStep<kOperands>,
         .sums = task.sums + panel * kWidth,
         .sum_stride = static_cast<size_t>(task.panel_count * kWidth),
         .resume = false,
         .prefetch = reinterpret_cast<uintptr_t>(weights),
         .prefetch_stride = kWidth * sizeof(uint32_t)},
        task.row_count);
  }
}

/// Takes the codes of a panel, from the start of a block, to the columns of a Tile.
using Widen = void (*)(const std::byte* codes, int inputs, uint32_t* columns);

/// Walks the weights a slice (part of one panel) at a time. While the row tiles take their turns on a slice, they
/// prefetch the next at an even pace, so that memory and arithmetic overlap at any number of rows.
template <class S, Operands kOperands>
void multiply_many_rows(const MultiplyPanels& task, Widen widen = nullptr) {
  constexpr int kWidth = kPanelWidth<S>;
  constexpr size_t kStepBytes = kWidth * sizeof(uint32_t);
  constexpr int kSliceSteps = 24 * 1024 / kStepBytes;  // stays in the first-level cache
  constexpr int kStepInputs = kInputsPerStep<kOperands>;
  alignas(64) uint32_t widened[kSliceSteps * kWidth];
  const int tiles = divide_up(task.row_count, S::kTileRows);
  // Few rows stay in the cache anyway, and the weights go by in memory order. Many rows are reused a slice at a time.
  const bool memory_order = task.row_count <= kWidestWindow;
  // Few rows do not repay a widened slice that the arriving codes push out of the cache.
  const int slice_steps = memory_order && widen != nullptr ? kSliceSteps / 2 : kSliceSteps;
  const int slices = divide_up(task.inputs, slice_steps * kStepInputs);
  const int slice_inputs = divide_up(task.inputs, slices * kMxfp8Block) * kMxfp8Block;
  const size_t slice_bytes = panel_bytes(task.weights, slice_inputs, kWidth);
  const size_t prefetch_stride = divide_up(slice_bytes, slice_inputs / kStepInputs * tiles);

  for (int turn = 0; turn < slices * task.panel_count; ++turn) {
    const int panel = memory_order ? turn / slices : turn % task.panel_count;
    const int slice = memory_order ? turn % slices : turn / task.panel_count;
    const int first_input = slice * slice_inputs;
    const int inputs = smaller(slice_inputs, task.inputs - first_input);
    const std::byte* weights = task.panels + panel * task.panel_bytes + slice * slice_bytes;
    const std::byte* next = weights + panel_bytes(task.weights, inputs, kWidth);
    if (!memory_order) {
      const bool last_panel = panel + 1 == task.panel_count;
      next = last_panel ? next - panel * task.panel_bytes : weights + task.panel_bytes;
    }
    if (widen != nullptr) widen(weights, inputs, widened);
    Tile tile{.row_stride = task.row_stride,
              .columns = widen != nullptr ? widened : reinterpret_cast<const uint32_t*>(weights),
              .steps = inputs / kStepInputs,
              .sum_stride = static_cast<size_t>(task.panel_count * kWidth),
              .resume = slice > 0,
              .prefetch = reinterpret_cast<uintptr_t>(next),
              .prefetch_stride = prefetch_stride};
    for (int row = 0, left = tiles; left > 0; --left) {
      const int rows = divide_up(task.row_count - row, left);
      tile.rows = task.rows + row * task.row_stride + first_input / kStepInputs * kRowWordsPerStep<kOperands>;
      tile.sums = task.sums + row * tile.sum_stride + panel * kWidth;
      if (tile.prefetch_stride > 64) {
        multiply_tile<S, kOperands, S::kTileRows, S::kTileVectors, kWidth, PrefetchPages>(tile, rows);
      } else {
        multiply_tile<S, kOperands, S::kTileRows, S::kTileVectors, kWidth, PrefetchLine>(tile, rows);
      }
      tile.prefetch += tile.prefetch_stride * tile.steps;
      row += rows;
    }
  }
}

/// For weights that are the columns of a Tile as they lie.
template <class S, Operands kOperands>
void multiply_panels(const MultiplyPanels& task) {
  if (task.row_count > S::kTileRows) return multiply_many_rows<S, kOperands>(task);
  if (task.row_count > 1) return multiply_one_tile<S, kOperands>(task);
  multiply_one_row<S, kOperands, kPanelStreams>(task.rows, reinterpret_cast<const uint32_t*>(task.panels),
                                                task.panel_count, task.inputs / kInputsPerStep<kOperands>, task.sums);
}

}  // namespace replisome::kernels::cpu::simd
