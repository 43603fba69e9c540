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
  const size_t panel_words = static_cast<size_t>(steps) * kWidth;
  for (; panel_count >= kPanels; panel_count -= kPanels, panels += kPanels * panel_words) {
    Floats<S> sums[kPanels][1][S::kTileVectors] = {};
    for (int step = 0; step < steps; ++step) {
      REPLISOME_UNROLL
      for (int panel = 0; panel < kPanels; ++panel) {
        const uint32_t* columns = panels + panel * panel_words + step * kWidth;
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

/// Walks the weights a block (part of one panel) at a time. While the row tiles take their turns on a block, they
/// prefetch the next at an even pace, so that memory and arithmetic overlap at any number of rows.
template <class S, Operands kOperands>
void multiply_panels(const MultiplyPanels& task) {
  constexpr int kWidth = kPanelWidth<S>;
  constexpr size_t kStepBytes = kWidth * sizeof(uint32_t);
  constexpr int kStepLines = (kStepBytes + 63) / 64;
  constexpr int kBlockSteps = 24 * 1024 / kStepBytes;  // stays in the first-level cache
  const int steps = task.inputs / 2;
  if (task.row_count == 1) {
    return multiply_one_row<S, kOperands, kPanelStreams>(task.rows, task.panels, task.panel_count, steps, task.sums);
  }
  const int tiles = (task.row_count + S::kTileRows - 1) / S::kTileRows;
  const int blocks = (steps + kBlockSteps - 1) / kBlockSteps;
  const int block_steps = (steps + blocks - 1) / blocks;
  // Few rows stay in the cache anyway, and the weights go by in memory order. Many rows are reused a block at a time.
  const bool memory_order = task.row_count <= 16;

  for (int turn = 0; turn < blocks * task.panel_count; ++turn) {
    const int panel = memory_order ? turn / blocks : turn % task.panel_count;
    const int first_step = (memory_order ? turn % blocks : turn / task.panel_count) * block_steps;
    const uint32_t* columns = task.panels + (static_cast<size_t>(panel) * steps + first_step) * kWidth;
    const uint32_t* next = columns + block_steps * kWidth;
    if (!memory_order) {
      const bool last_panel = panel + 1 == task.panel_count;
      next = last_panel ? task.panels + (first_step + block_steps) * kWidth : columns + steps * kWidth;
    }
    Tile tile{.row_stride = task.row_stride,
              .columns = columns,
              .steps = smaller(block_steps, steps - first_step),
              .sum_stride = static_cast<size_t>(task.panel_count * kWidth),
              .resume = first_step > 0,
              .prefetch = reinterpret_cast<uintptr_t>(next),
              .prefetch_stride = (kStepBytes + tiles - 1) / tiles};
    for (int row = 0, left = tiles; left > 0; --left) {
      const int rows = (task.row_count - row + left - 1) / left;
      tile.rows = task.rows + row * task.row_stride + first_step * kRowWordsPerStep<kOperands>;
      tile.sums = task.sums + row * tile.sum_stride + panel * kWidth;
      if (tile.prefetch_stride > 64) {
        multiply_tile<S, kOperands, S::kTileRows, S::kTileVectors, kWidth, kStepLines>(tile, rows);
      } else {
        multiply_tile<S, kOperands, S::kTileRows, S::kTileVectors, kWidth, 1>(tile, rows);
      }
      tile.prefetch += tile.prefetch_stride * tile.steps;
      row += rows;
    }
  }
}

}  // namespace replisome::kernels::cpu::simd
