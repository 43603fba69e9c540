#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace replisome::engine {

/// Passes streamed text on, up to the first stop string, holding back what may turn out to begin one.
class StopFilter {
 public:
  explicit StopFilter(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  /// Returns the text that is now certain.
  std::string push(std::string_view text);
  bool stopped() const { return stopped_; }
  /// What is held back, for a stream that ends another way.
  std::string flush() { return std::exchange(held_, {}); }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  bool stopped_ = false;
};

}  // namespace replisome::engine
