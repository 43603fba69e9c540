#pragma once

#include "kernels/cpu/isa.h"
#include "kernels/cpu/simd/tile.h"

extern int g_tune[8];
namespace replisome::kernels::cpu::simd {

template <class S>
constexpr int kPanelWidth = S::kTileVectors* S::kLanes;

/// Walks the weights a block (part of one panel) at a time. While the row tiles take their turns on a block, they
/// prefetch the next at an even pace, so that memory and arithmetic overlap at any number of rows.
template <class S, Operands kOperands>
void multiply_panels(const MultiplyPanels& task) {
  constexpr int kWidth = kPanelWidth<S>;
  constexpr size_t kStepBytes = kWidth * sizeof(uint32_t);
  constexpr int kStepLines = (kStepBytes + 63) / 64;
  const int kBlockSteps = g_tune[0];
  const int steps = task.inputs / 2;
  const int tiles = (task.row_count + S::kTileRows - 1) / S::kTileRows;
  const int blocks = (steps + kBlockSteps - 1) / kBlockSteps;
  const int block_steps = (steps + blocks - 1) / blocks;
  // Few rows stay in the cache anyway, and the weights go by in memory order. Many rows are reused a block at a time.
  const bool memory_order = task.row_count <= g_tune[1];

  for (int turn = 0; turn < blocks * task.panel_count; ++turn) {
    const int panel = memory_order ? turn / blocks : turn % task.panel_count;
    const int first_step = (memory_order ? turn % blocks : turn / task.panel_count) * block_steps;
    const uint32_t* columns = task.panels + (static_cast<size_t>(panel) * steps + first_step) * kWidth;
    const uint32_t* next = columns + block_steps * kWidth;
    if (memory_order && g_tune[2]) next = columns + g_tune[2] * kWidth;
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
