#pragma once

#include <optional>
#include <vector>

#include "kernels/check/arena.h"
#include "kernels/check/check.h"

namespace replisome::kernels::check {

constexpr int kShortFilter = 7;
constexpr int kMediumFilter = 128;
constexpr int kModalFilter = 0;

/// An output is rounded to bf16, which moves it by up to 2^-8 of itself; all else is a thousand times less.
constexpr double kHyenaOutputTolerance = 1.5 * 0x1p-8;
/// Modes by FFT are summed in another order and from approximate powers, and a CPU may lack a fused multiply-add.
constexpr double kHyenaModesTolerance = 3e-5;

/// Seeded weights and sequences. All but poles and residues are values that bf16 holds, as in a checkpoint, so every
/// product with a weight is exact and a filter of taps has the same bits with a fused multiply-add and without.
struct HyenaCase {
  /// `lengths` has one for each sequence. Poles go from 0 to 1, with subnormal ones and the neighbours of 1.
  HyenaCase(int tap_count, int width, const std::vector<int>& lengths, uint64_t seed = 1);

  int tap_count;
  int width;
  std::vector<float> input_taps;
  std::vector<Bf16> taps;
  std::vector<float> poles;
  std::vector<float> residues;
  std::vector<float> skip;                      // empty for the short filter
  std::vector<std::vector<float>> projections;  // of each sequence

  StripLayout layout() const;
  size_t slot_bytes() const { return layout().bytes() * (width / kStripChannels); }
};

/// The next `rows` tokens of a sequence. With none it is padding, which is left out for a CPU.
struct HyenaTurn {
  int sequence = 0;
  int rows = 0;
  int rejected = 0;  // rows of other tokens that follow them, in a step that checks drafts
};
using HyenaStep = std::vector<HyenaTurn>;

/// A case's way through one back end, from slots full of NaN. The case must outlive it.
class HyenaRun {
 public:
  /// Sequence i has slot i + 1, and padding names slot 0. They are the run's own unless `slots` says where they lie.
  HyenaRun(Backend& backend, const HyenaCase& inputs, StateView slots = {});

  /// Throws if padding got anything but zeros. A `replayed` step goes through run_step(), so the back end may serve no
  /// other run that replays.
  void step(const HyenaStep& turns, bool by_fft = false, bool replayed = false);
  /// Runs a checking batch, which takes no padding turns, and returns the operation. The caller is to commit the turns'
  /// rows. Throws if a slot has changed.
  HyenaOp check(const HyenaStep& turns, int window);

  /// For each slot, slot 0 too.
  std::vector<std::vector<std::byte>> state();
  /// Goes on from the outputs and positions of `other`, with these slots.
  void take_over(const HyenaRun& other, const std::vector<std::vector<std::byte>>& state);
  /// "output", and the slots' "projections" and "inner state".
  Results results();

 private:
  int position_of(int sequence) const { return static_cast<int>(outputs_[sequence].size()) / inputs_.width; }
  Span append_turn(const HyenaTurn& turn, std::vector<float>& projections) const;
  void upload_batch(const std::vector<Span>& spans, const std::vector<float>& projections, int window);
  void upload_activations(const std::vector<float>& values);
  void make_room(int rows);

  Backend& backend_;
  const HyenaCase& inputs_;
  Arena arena_;
  HyenaOp op_;
  std::optional<Arena> step_arena_;
  int room_rows_ = 0;
  Span* spans_ = nullptr;
  void* projections_ = nullptr;
  std::vector<std::vector<float>> outputs_;  // of each sequence
};

Results run_hyena_steps(Backend& backend, const HyenaCase& inputs, const std::vector<HyenaStep>& steps, bool by_fft);

/// Checks of the steps' output and of the state that they leave. Rings, and the output of a scan over taps, must have
/// the CPU's bits.
std::vector<Check> hyena_checks_of(const std::string& name, const HyenaCase& inputs,
                                   const std::vector<HyenaStep>& steps, bool by_fft);

}  // namespace replisome::kernels::check
