#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/checkpoint/byte_source.h"
#include "engine/checkpoint/pickle.h"
#include "engine/checkpoint/tensor_view.h"
#include "engine/checkpoint/zip_archive.h"

namespace replisome::engine {

/// What torch.save writes: a zip file with a pickle, and an entry for each storage. Throws InputError.
class TorchFile {
 public:
  using StateDict = std::map<std::string_view, const PickleValue*>;

  explicit TorchFile(std::unique_ptr<ByteSource> bytes);

  const PickleValue& root() const { return pickle_.root(); }
  /// The root, which must be a dict with names as its keys.
  StateDict state_dict() const;
  bool has_checksums() const { return archive_.has_checksums(); }

  /// Checks that `value` is a tensor whose storage is in the file.
  TensorView view(const PickleValue& value) const;

  template <typename Element>
  std::vector<Element> read(const TensorView& tensor) const {
    return tensor.read<Element>(
        [&](uint64_t offset, std::span<char> out) { archive_.read(entry_of(tensor.storage()), offset, out); });
  }

 private:
  std::string entry_of(const Storage& storage) const { return folder_ + "data/" + storage.key; }

  ZipArchive archive_;
  std::string folder_;  // of every entry, with its slash
  std::string pickle_bytes_;
  Pickle pickle_;
};

}  // namespace replisome::engine
