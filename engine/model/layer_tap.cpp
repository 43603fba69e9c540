#include "engine/model/layer_tap.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace replisome::engine {

std::vector<float> LayerOutput::read(int first_row, int count) const {
  const size_t row_size = width;
  std::vector<float> values(count * row_size);
  if (values.empty()) return values;
  const size_t stride = (row_size + padding) * size_of(type);
  const std::byte* from = bytes() + first_row * stride;
  for (size_t row = 0; row < values.size(); row += row_size, from += stride) {
    if (type == kernels::ElementType::kFp32) {
      std::memcpy(&values[row], from, row_size * sizeof(float));
    } else {
      const auto* narrow = reinterpret_cast<const kernels::Bf16*>(from);
      std::transform(narrow, narrow + row_size, &values[row], [](auto value) { return to_float(value); });
    }
  }
  if (!in_three_planes) return values;
  std::vector<float> interleaved(values.size());
  for (size_t row = 0; row < values.size(); row += row_size) {
    for (size_t i = 0; i < row_size; ++i) interleaved[row + i] = values[row + i % 3 * (row_size / 3) + i / 3];
  }
  return interleaved;
}

LayerTap::LayerTap(kernels::Backend& backend, LayerTaps* taps, std::string_view prefix, int block,
                   std::string_view suffix)
    : backend_(backend) {
  if (taps == nullptr) return;
  name_ = block < 0 ? std::string(suffix) : fmt::format("{}{}{}", prefix, block, suffix);
  if (taps->wanted.contains(name_)) taps_ = taps;
}

void LayerTap::show(const void* activations, int rows, int width) const {
  take(activations, {{}, backend_.activation_type(), rows, width});
}

void LayerTap::show_logits(const float* logits, int rows, int width, int padding) const {
  take(logits, {{}, kernels::ElementType::kFp32, rows, width, false, padding});
}

void LayerTap::show(kernels::GatherOp op) const {
  show({.rows = op.rows, .width = op.width}, [&](void* values) {
    op.output = values;
    backend_.gather(op);
  });
}

void LayerTap::show(kernels::NormOp op) const {
  show({.rows = op.rows, .width = op.width}, [&](void* values) {
    op.output = values;
    backend_.norm(op);
  });
}

void* LayerTap::room(int rows, int width) const {
  if (const size_t bytes = size_of(backend_.activation_type()) * rows * width; bytes > taps_->room_bytes) {
    taps_->room = backend_.allocate(bytes);
    taps_->room_bytes = bytes;
  }
  return taps_->room.get();
}

void LayerTap::take(const void* values, LayerOutput output) const {
  if (taps_ == nullptr) return;
  output.bytes = backend_.queue_download(values, size_of(output.type) * output.rows * (output.width + output.padding));
  taps_->outputs[name_] = std::move(output);
}

}  // namespace replisome::engine
