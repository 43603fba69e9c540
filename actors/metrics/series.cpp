#include "actors/metrics/series.h"

#include "engine/text/utf8.h"

namespace replisome::actors::metrics {

SeriesMaker SeriesMaker::with(const std::string& label, const std::string& value) const {
  Labels labels = labels_;
  // Prometheus refuses a whole scrape for one label that is not UTF-8, and a model is named after any folder.
  labels[label] = engine::made_valid_utf8(value);
  return SeriesMaker(registry_, std::move(labels));
}

}  // namespace replisome::actors::metrics
