#pragma once

#include "kernels/check/hyena_case.h"

namespace replisome::kernels::check {

struct CheckingStep {
  int window = kWidestWindow;
  HyenaStep turns;
};

/// Sequences that go through prompts and then through steps that check drafts, each with one commit for all layers.
struct CommitCase {
  std::vector<int> layers{kShortFilter, kMediumFilter, kModalFilter};  // their taps
  int width = kStripChannels;
  std::vector<int> prompts;  // of each sequence, at least one token
  std::vector<CheckingStep> steps;

  /// For each layer, HyenaRun::results(), of the rows that were kept.
  Results operator()(Backend& backend) const;
  /// The same without drafts: the kept rows are decoded one by one.
  Results by_decoding(Backend& backend) const;
};

}  // namespace replisome::kernels::check
