#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/checkpoint/byte_source.h"

namespace replisome::engine {

/// A zip file of uncompressed entries, read in place from any number of threads. Throws InputError.
class ZipArchive {
 public:
  struct Entry {
    uint64_t index = 0;
    uint64_t size = 0;
  };

  explicit ZipArchive(std::unique_ptr<ByteSource> bytes);
  ~ZipArchive();

  const std::map<std::string, Entry>& entries() const { return entries_; }
  const Entry& entry(const std::string& name) const;

  /// False where the writer left every CRC zero, as torch.save does after set_crc32_options(False).
  bool has_checksums() const { return has_checksums_; }

  /// Fills `out` from `offset` within the entry. The first read of an entry passes over all of it to check its CRC.
  void read(const std::string& name, uint64_t offset, std::span<char> out) const;

 private:
  class Reader;

  std::unique_ptr<Reader> take_reader() const;
  bool needs_check(const Entry& entry) const;

  std::unique_ptr<ByteSource> bytes_;
  std::map<std::string, Entry> entries_;
  bool has_checksums_ = false;

  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Reader>> idle_readers_;  // libzip's handles serve one thread at a time
  mutable std::set<uint64_t> checked_entries_;
};

}  // namespace replisome::engine
