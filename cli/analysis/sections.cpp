#include "cli/analysis/sections.h"

#include <algorithm>
#include <utility>

namespace replisome::cli::analysis {

Sections::Sections(const std::vector<uint64_t>& starts, Sink sink) : sink_(std::move(sink)) {
  for (const uint64_t start : starts) sections_.emplace_back().start = start;
}

void Sections::write(std::string_view bytes, size_t section) {
  Section& target = sections_.at(section);
  target.buffer += bytes;
  target.bytes += bytes.size();
  target.digest.add_bytes(bytes);
  buffered_ += bytes.size();
  if (buffered_ > size_t{1} << 20) flush();
}

void Sections::flush() {
  for (Section& section : sections_) {
    if (section.buffer.empty()) continue;
    sink_(section.start + section.bytes - section.buffer.size(), section.buffer);
    section.buffer.clear();
  }
  buffered_ = 0;
}

Extent Sections::extent() const {
  Extent extent;
  Digest all;
  for (const Section& section : sections_) {
    extent.bytes.push_back(section.bytes);
    all.add_field(section.digest.hex());
  }
  extent.digest = all.hex();
  return extent;
}

uint64_t Sections::file_size(const Extent& extent) const {
  uint64_t size = 0;
  for (size_t i = 0; i < std::min(sections_.size(), extent.bytes.size()); ++i) {
    if (extent.bytes[i] > 0) size = std::max(size, sections_[i].start + extent.bytes[i]);
  }
  return size;
}

bool Sections::read_up_to(const Extent& extent, const File& file) {
  if (extent.bytes.size() != sections_.size()) return false;
  for (size_t i = 0; i < sections_.size(); ++i) {
    Section& section = sections_[i];
    if (extent.bytes[i] < section.bytes) return false;
    file.read(section.start + section.bytes, section.start + extent.bytes[i],
              [&section](std::string_view bytes) { section.digest.add_bytes(bytes); });
    section.bytes = extent.bytes[i];
  }
  return this->extent().digest == extent.digest;
}

}  // namespace replisome::cli::analysis
