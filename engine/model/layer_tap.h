#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "kernels/backend.h"

namespace replisome::engine {

/// One layer's output for the rows of a step, perhaps still on its way from the device.
struct LayerOutput {
  kernels::Download bytes;
  kernels::ElementType type = kernels::ElementType::kFp32;
  int rows = 0;
  int width = 0;
  bool in_three_planes = false;  // a row is [3][width / 3], which the reference has as [width / 3][3]
  int padding = 0;               // values that follow each row, and mean nothing

  /// [count][width], laid out as in the reference.
  std::vector<float> read(int first_row, int count) const;
};

/// The layers that a step is asked for, and what it gives.
struct LayerTaps {
  const std::set<std::string>& wanted;
  std::map<std::string, LayerOutput> outputs;
  /// For outputs that fusion keeps out of memory. It lasts from step to step.
  kernels::Memory& room;
  size_t& room_bytes;
};

/// Takes one layer's output, if it is wanted. An output that fusion keeps out of memory is computed again on the side,
/// so a tap changes no bit of the pass. Nothing here waits for the device.
class LayerTap {
 public:
  /// The name is `<prefix><block><suffix>`, or the suffix alone for a negative block. `taps` may be null.
  LayerTap(kernels::Backend& backend, LayerTaps* taps, std::string_view prefix, int block, std::string_view suffix);

  void show(const void* activations, int rows, int width) const;
  void show_logits(const float* logits, int rows, int width, int padding) const;

  void show(kernels::GatherOp op) const;
  void show(kernels::NormOp op) const;

  /// What compute(room) writes. `shape` has no bytes yet, and its type is the activations'.
  template <class Compute>
  void show(LayerOutput shape, const Compute& compute) const {
    if (taps_ == nullptr) return;
    void* const values = room(shape.rows, shape.width + shape.padding);
    compute(values);
    shape.type = backend_.activation_type();
    take(values, std::move(shape));
  }

 private:
  void* room(int rows, int width) const;
  void take(const void* values, LayerOutput output) const;

  kernels::Backend& backend_;
  LayerTaps* taps_ = nullptr;  // null unless this layer is wanted
  std::string name_;
};

}  // namespace replisome::engine
