#include "engine/text/stop_filter.h"

#include <algorithm>

namespace replisome::engine {

std::string StopFilter::push(std::string_view text) {
  held_ += text;
  size_t match = std::string::npos;
  for (const std::string& stop : stops_) match = std::min(match, held_.find(stop));
  if (match != std::string::npos) {
    stopped_ = true;
    return flush().substr(0, match);
  }

  const auto may_begin_stop = [&](size_t from) {
    const std::string_view tail = std::string_view(held_).substr(from);
    return std::any_of(stops_.begin(), stops_.end(), [&](const std::string& stop) { return stop.starts_with(tail); });
  };
  size_t certain = 0;
  while (certain < held_.size() && !may_begin_stop(certain)) ++certain;
  std::string released = held_.substr(0, certain);
  held_.erase(0, certain);
  return released;
}

}  // namespace replisome::engine
