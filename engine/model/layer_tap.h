#pragma once

#include <string>
#include <string_view>

#include "engine/model/model.h"
#include "kernels/backend.h"

namespace replisome::engine {

/// Shows one layer's output to an observer, if there is one that wants it. An output that fusion keeps out of memory
/// is computed again on the side, so being observed changes no bit of the pass.
class LayerTap {
 public:
  /// The name is `blocks.<block><suffix>`, or the suffix alone for a negative block.
  LayerTap(kernels::Backend& backend, const LayerObserver* observer, int block, std::string_view suffix);

  void show(const void* activations, int rows, int width) const;
  /// For activations of [rows][3][width], which the reference has as [rows][width][3].
  void show_interleaved(const void* activations, int rows, int width) const;

  void show(kernels::GatherOp op) const;
  void show(kernels::NormOp op) const;
  /// The product without the residual.
  void show(kernels::LinearOp op, int width) const;

 private:
  kernels::Memory room(int rows, int width) const;
  std::vector<float> download(const void* activations, size_t count) const;

  kernels::Backend& backend_;
  const LayerObserver* observer_ = nullptr;  // null unless it wants this layer
  std::string name_;
};

}  // namespace replisome::engine
