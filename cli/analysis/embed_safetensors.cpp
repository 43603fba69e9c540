#include <bit>
#include <limits>
#include <utility>

#include "cli/analysis/embed_format.h"
#include "engine/checkpoint/safetensors_writer.h"

namespace replisome::cli::analysis {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class Number>
std::string_view bytes_of(const Number* numbers, size_t count) {
  return {reinterpret_cast<const char*>(numbers), count * sizeof(Number)};
}

/// One matrix a layer, so the header's size does not grow with the records, and names may repeat. The sections are
/// the header with `lengths`, each layer, and `ids`: wider types first keeps all aligned, and the file reaches the size
/// that readers check only with its last record.
class SafetensorsEmbeddings : public EmbeddingWriter {
 public:
  SafetensorsEmbeddings(std::vector<Layer> layers, bool pooled)
      : layers_(std::move(layers)), pooled_(pooled), rows_written_(layers_.size()) {}

  void count(const std::string& id, int64_t rows) override {
    ++records_;
    rows_ += rows;
    id_bytes_ += std::ssize(id) + 1;
  }

  Layout layout(const std::string& provenance) const override {
    std::vector<engine::TensorLayout> tensors;
    if (!pooled_) tensors.push_back({"lengths", "I64", {records_}});
    for (const Layer& layer : layers_) tensors.push_back({layer.name, "F32", {rows_, layer.width}});
    tensors.push_back({"ids", "U8", {id_bytes_}});
    auto [json, starts] = engine::safetensors_header({{"replisome", provenance}}, tensors);
    if (!pooled_) starts.erase(starts.begin());

    const uint64_t json_bytes = json.size();
    Layout layout = {std::string(bytes_of(&json_bytes, 1)) + json};
    for (const uint64_t start : starts) layout.starts.push_back(layout.header.size() + start);
    return layout;
  }

  void add(const LayerRows& rows, Sections& output) override {
    output.write(bytes_of(rows.values.data(), rows.values.size()), 1 + rows.layer);
    rows_written_.at(rows.layer) += std::ssize(rows.values) / rows.width;
  }

  void finish(const std::string& id, int64_t rows, bool, Sections& output) override {
    for (size_t i = 0; i < layers_.size(); ++i) {
      // The header has promised these rows.
      for (int64_t row = std::exchange(rows_written_[i], 0); row < rows; ++row) {
        const std::vector<float> missing(layers_[i].width, std::numeric_limits<float>::quiet_NaN());
        output.write(bytes_of(missing.data(), missing.size()), 1 + i);
      }
    }
    if (!pooled_) output.write(bytes_of(&rows, 1));
    output.write(id + '\n', 1 + layers_.size());
  }

 private:
  std::vector<Layer> layers_;
  bool pooled_;
  std::vector<int64_t> rows_written_;  // of this record, in each layer
  int64_t records_ = 0;
  int64_t rows_ = 0;
  int64_t id_bytes_ = 0;
};

}  // namespace

std::unique_ptr<EmbeddingWriter> safetensors_writer(std::vector<Layer> layers, bool pooled) {
  return std::make_unique<SafetensorsEmbeddings>(std::move(layers), pooled);
}

}  // namespace replisome::cli::analysis
