#pragma once

#include <array>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "engine/model/head_passes.h"
#include "engine/model/model.h"
#include "engine/model/step.h"
#include "kernels/device_array.h"

namespace replisome::engine {

/// See kernels::RelaxOp.
struct Relaxation {
  int top_k = 0;
  float delta = 0;
};

/// What a target's steps do for speculation, beyond accepting the drafts that equal their samples.
struct Checking {
  DraftHead* head = nullptr;
  std::optional<Relaxation> relaxation;
  bool head_elsewhere = false;  // see ForwardPass
};

/// Takes steps to the device, through the model and the sampler, and brings their results back.
class Runner {
 public:
  /// `bases` are the ids of A, C, G and T: what a restricted row may sample, and what a score gives probabilities of.
  /// Where one is -1, those results mean nothing.
  Runner(Model& model, const Cache& cache, const StepLimits& limits, std::span<const Token, 4> bases,
         const Checking& checking = {});
  ~Runner();
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  /// Queues a step. It waits for nothing that a device still does.
  void launch(const Step& step);
  /// Waits for the oldest launched step.
  StepResult collect();
  size_t uncollected() const { return launched_.size(); }
  /// Both at once.
  StepResult run(const Step& step);

  /// A decoding step that touches no state, for a back end that pads.
  void run_padding(int sequences);
  /// One for each size that the back end pads to, so that no request waits while a graph is recorded.
  void record_decoding_steps();

 private:
  template <class T>
  struct Awaited {
    kernels::Download bytes;
    size_t count = 0;
  };

  struct Launched {
    Awaited<kernels::Sample> samples;
    Awaited<float> logits;
    Awaited<kernels::Score> scores;
    std::map<std::string, LayerOutput> layers;
    Awaited<kernels::Sample> drafted;  // [pass][sequence]
    int head_passes = 0;
  };

  size_t logit_stride() const;
  std::vector<float> without_padding(std::vector<float> logits) const;
  const Step& padded(const Step& step);
  void upload(const Step& step);
  void issue(const Step& step, LayerTaps* taps);
  void accept(kernels::Batch batch);

  kernels::Backend& backend_;
  Model& model_;
  const Cache& cache_;
  Mirror* mirror_;  // null if no other rank follows
  bool head_elsewhere_;
  std::array<Token, 4> bases_{};
  kernels::DeviceArray<Token> tokens_;
  kernels::DeviceArray<kernels::Span> spans_;
  kernels::DeviceArray<int32_t> pages_;
  kernels::DeviceArray<int32_t> logit_rows_;
  kernels::DeviceArray<kernels::Sampling> sampling_;
  kernels::DeviceArray<Token> targets_;
  kernels::DeviceArray<uint8_t> allowed_;
  kernels::DeviceArray<float> logits_;
  kernels::DeviceArray<kernels::Sample> samples_;
  kernels::DeviceArray<kernels::Score> scores_;
  kernels::DeviceArray<Token> drafts_;
  kernels::DeviceArray<kernels::Span> kept_;
  std::optional<Relaxation> relaxation_;
  std::optional<HeadPasses> head_passes_;
  kernels::Memory tap_room_;
  size_t tap_room_bytes_ = 0;
  Step padded_;
  std::deque<Launched> launched_;
};

}  // namespace replisome::engine
