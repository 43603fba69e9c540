#pragma once

#include <algorithm>
#include <vector>

// How `bench` compares two engines on a noisy machine.
namespace replisome::cli {

/// Runs two things one after the other, and lets each go first in turn.
class Turns {
 public:
  template <class One, class Other>
  void run(const One& one, const Other& other) {
    other_first_ = !other_first_;
    if (other_first_) other();
    one();
    if (!other_first_) other();
  }

 private:
  bool other_first_ = false;
};

/// Of an even number, the lower of the two in the middle.
template <class Round, class Merit>
Round median_by(std::vector<Round> rounds, const Merit& merit) {
  std::sort(rounds.begin(), rounds.end(), [&](const Round& a, const Round& b) { return merit(a) < merit(b); });
  return rounds[(rounds.size() - 1) / 2];
}

}  // namespace replisome::cli
