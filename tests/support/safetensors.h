#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace replisome::testing {

struct StoredTensor {
  std::vector<int> shape;
  std::vector<float> values;  // F32, BF16 and U8 all fit
};

/// `path` is under tests/fixtures.
std::map<std::string, StoredTensor> read_safetensors(const std::string& path);

}  // namespace replisome::testing
