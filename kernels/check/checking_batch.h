#pragma once

#include <vector>

#include "kernels/backend.h"

namespace replisome::kernels::check {

/// Pads the spans of a checking batch as the back end asks, and returns the batch's rows.
inline int pad_checking_batch(const Backend& backend, std::vector<Span>& spans, int window) {
  const int rows = spans.back().first_row + spans.back().rows;
  if (!backend.replays_steps()) return rows;
  spans.resize(backend.padded_sequences(static_cast<int>(spans.size())), {.first_row = rows});
  return static_cast<int>(spans.size()) * window;
}

}  // namespace replisome::kernels::check
