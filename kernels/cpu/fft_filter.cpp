#include "kernels/cpu/fft_filter.h"

#include <kiss_fft.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace replisome::kernels::cpu {
namespace {

/// One channel of a strip's ring of filter inputs.
class ChannelRing {
 public:
  ChannelRing(const HyenaStrip& strip, int channel)
      : ring_(strip.state + strip.layout.inner_offset()), layout_(strip.layout), channel_(channel) {}

  float get(int position) const {
    if (layout_.type == ElementType::kFp32) return reinterpret_cast<const float*>(ring_)[index(position)];
    return to_float(reinterpret_cast<const Bf16*>(ring_)[index(position)]);
  }

  void set(int position, float value) {
    if (layout_.type == ElementType::kFp32) {
      reinterpret_cast<float*>(ring_)[index(position)] = value;
    } else {
      reinterpret_cast<Bf16*>(ring_)[index(position)] = to_bf16(value);
    }
  }

 private:
  int index(int position) const { return (position & (layout_.ring_rows - 1)) * kStripChannels + channel_; }

  std::byte* ring_;
  StripLayout layout_;
  int channel_;
};

void gate_output(const HyenaStrip& strip, int row, int channel, float u, float y) {
  if (strip.filter.skip != nullptr) y += strip.filter.skip[channel] * u;
  strip.output[static_cast<size_t>(row) * strip.width + channel] *= y;
}

}  // namespace

/// The circular convolution of a signal and a response, both zero at first.
class FftFilter::Convolution {
 public:
  explicit Convolution(const Plan& plan) : plan_(plan) {
    std::fill_n(signal_.begin(), plan.size, kiss_fft_cpx{});
    std::fill_n(response_.begin(), plan.size, kiss_fft_cpx{});
  }

  float& signal(int at) { return signal_[at].r; }
  float& response(int at) { return response_[at].r; }
  float result(int at) const { return response_[at].r / static_cast<float>(plan_.size); }

  void run() {
    kiss_fft(plan_.forward.get(), response_.data(), product_.data());
    kiss_fft(plan_.forward.get(), signal_.data(), response_.data());
    for (int i = 0; i < plan_.size; ++i) {
      const kiss_fft_cpx a = product_[i];
      const kiss_fft_cpx b = response_[i];
      product_[i] = {a.r * b.r - a.i * b.i, a.r * b.i + a.i * b.r};
    }
    kiss_fft(plan_.inverse.get(), product_.data(), response_.data());
  }

 private:
  const Plan& plan_;
  std::array<kiss_fft_cpx, kMaxSize> signal_;
  std::array<kiss_fft_cpx, kMaxSize> response_;
  std::array<kiss_fft_cpx, kMaxSize> product_;
};

// Complex plans, because KISS FFT's real ones keep scratch memory inside and so cannot be shared between threads.
FftFilter::FftFilter() {
  for (int size = 2; size <= kMaxSize; size *= 2) {
    plans_.push_back({size,
                      {kiss_fft_alloc(size, 0, nullptr, nullptr), std::free},
                      {kiss_fft_alloc(size, 1, nullptr, nullptr), std::free}});
  }
}

const FftFilter::Plan& FftFilter::plan_for(int length) const {
  return *std::find_if(plans_.begin(), plans_.end(), [&](const Plan& plan) { return plan.size >= length; });
}

void FftFilter::apply(const HyenaStrip& strip) const {
  for (int channel = 0; channel < kStripChannels; ++channel) {
    if (strip.filter.tap_count > 0) {
      apply_taps(strip, channel);
    } else {
      apply_modes(strip, channel);
    }
  }
}

/// Overlap-save: the ring's history goes before the chunk, and takes the wrap-around.
void FftFilter::apply_taps(const HyenaStrip& strip, int channel) const {
  const int history = strip.filter.tap_count - 1;
  Convolution convolution(plan_for(history + strip.rows));
  ChannelRing ring(strip, channel);
  for (int i = 0; i < history; ++i) convolution.signal(i) = ring.get(strip.position - history + i);
  for (int row = 0; row < strip.rows; ++row) {
    ring.set(strip.position + row, strip.filter_inputs[row * kStripChannels + channel]);
    convolution.signal(history + row) = ring.get(strip.position + row);
  }
  for (int lag = 0; lag <= history; ++lag) {
    convolution.response(lag) = to_float(strip.filter.taps[(history - lag) * kStripChannels + channel]);
  }
  convolution.run();
  for (int row = 0; row < strip.rows; ++row) {
    gate_output(strip, row, channel, convolution.signal(history + row), convolution.result(history + row));
  }
}

/// With p a pole and r its residue, the response is the sum of r p^lag, the old state s adds r p^(row + 1) s, and the
/// final state is p^rows s plus the sum of p^lag u[last - lag].
void FftFilter::apply_modes(const HyenaStrip& strip, int channel) const {
  Convolution convolution(plan_for(2 * strip.rows - 1));
  float* modes = reinterpret_cast<float*>(strip.state + strip.layout.inner_offset()) + channel;
  for (int row = 0; row < strip.rows; ++row) {
    convolution.signal(row) = strip.filter_inputs[row * kStripChannels + channel];
  }
  std::array<float, kMaxRows> carried{};
  for (int mode = 0; mode < kModes; ++mode) {
    const double pole = strip.filter.poles[mode * kStripChannels + channel];
    const double residue = strip.filter.residues[mode * kStripChannels + channel];
    const double old_state = modes[mode * kStripChannels];
    double power = 1;
    double state = 0;
    for (int lag = 0; lag < strip.rows && power > 1e-20; ++lag) {  // stop before subnormals slow the loop
      convolution.response(lag) += static_cast<float>(residue * power);
      state += power * convolution.signal(strip.rows - 1 - lag);
      power *= pole;
      carried[lag] += static_cast<float>(residue * power * old_state);
    }
    modes[mode * kStripChannels] = static_cast<float>(state + power * old_state);
  }
  convolution.run();
  for (int row = 0; row < strip.rows; ++row) {
    gate_output(strip, row, channel, convolution.signal(row), convolution.result(row) + carried[row]);
  }
}

}  // namespace replisome::kernels::cpu
