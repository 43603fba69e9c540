#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/checkpoint/safetensors_file.h"
#include "engine/checkpoint/torch_file.h"

namespace replisome::engine {

/// The file of a head's tensors: safetensors, or what torch.save wrote. Throws InputError.
class HeadTensors {
 public:
  HeadTensors(std::unique_ptr<ByteSource> bytes, bool pickled);

  /// Without the tensors that no head reads.
  const std::map<std::string, std::vector<int64_t>>& shapes() const { return shapes_; }

  /// As Bf16 or int64_t.
  template <typename Element>
  std::vector<Element> read(const std::string& name) const;

 private:
  std::unique_ptr<SafetensorsFile> safetensors_;
  std::unique_ptr<TorchFile> torch_;
  std::map<std::string, std::vector<int64_t>> shapes_;
};

}  // namespace replisome::engine
