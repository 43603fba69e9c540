#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <span>

#include "kernels/cpu/workers.h"

namespace replisome::kernels::cpu {

constexpr int kMostSegments = 256;
template <class T>
using BySegment = std::array<T, kMostSegments>;

/// One row of logits, in segments, and its softmax. The sampler and the scorer share it, so a token's score has the
/// bits that its sample had.
class LogitRow {
 public:
  /// Passes over the row are shared among `pool`'s threads, unless it is null.
  LogitRow(std::span<const float> logits, const LogitKernels& kernels, ThreadPool* pool);

  /// Nothing else means anything if it is not.
  bool finite() const { return finite_; }
  double log_probability(int32_t id) const { return double{logits_[id]} - top_ - log_total_; }
  double greatest_probability() const { return std::exp(-log_total_); }
  double entropy() const { return entropy_; }

  std::span<const float> logits() const { return logits_; }
  const LogitKernels& kernels() const { return kernels_; }
  int segments() const { return divide_up(static_cast<int>(logits_.size()), kSegmentIds); }
  std::span<const float> segment(int index) const {
    const std::span rest = logits_.subspan(static_cast<size_t>(index) * kSegmentIds);
    return rest.first(std::min<size_t>(rest.size(), kSegmentIds));
  }
  float top_of(int segment) const { return tops_[segment]; }

  /// Calls body(segment) for each, perhaps on several threads.
  template <class Body>
  void each_segment(const Body& body) const {
    const auto task = [&](int index, int /*thread*/) {
      const int end = std::min(segments(), (index + 1) * kSegmentsPerTask);
      for (int segment = index * kSegmentsPerTask; segment < end; ++segment) body(segment);
    };
    const int tasks = divide_up(segments(), kSegmentsPerTask);
    if (pool_ != nullptr) return pool_->run(tasks, task);
    for (int index = 0; index < tasks; ++index) task(index, 0);
  }

 private:
  static constexpr int kSegmentsPerTask = 4;

  std::span<const float> logits_;
  const LogitKernels& kernels_;
  ThreadPool* pool_;
  BySegment<float> tops_;
  bool finite_ = false;
  float top_ = 0;
  double log_total_ = 0;
  double entropy_ = 0;
};

struct LogitRows {
  const float* logits;  // [rows][vocabulary + padding]
  int rows;
  int vocabulary;
  int padding;
};

/// Calls body(row, its index, thread) for every row. Threads take a row each, or if rows are few, share each in turn.
void for_each_logit_row(Workers& workers, const LogitRows& rows,
                        const std::function<void(const LogitRow&, int, int)>& body);

}  // namespace replisome::kernels::cpu
