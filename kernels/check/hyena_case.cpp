#include "kernels/check/hyena_case.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "kernels/check/checking_batch.h"
#include "kernels/check/random.h"

namespace replisome::kernels::check {
namespace {

constexpr std::byte kNanByte{0xff};

float random_pole(Random& random) {
  constexpr std::array kExtremes{0.0F, 1e-40F, 1e-20F, 1 - 0x1p-20F, 1 - 0x1p-24F, 1.0F};
  const auto choice = static_cast<size_t>(random.between(0, 31));
  return choice < kExtremes.size() ? kExtremes[choice] : std::exp(-std::exp(random.uniform(-9, 3)));
}

template <class T>
void append_as_floats(std::vector<float>& values, std::span<const std::byte> bytes) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(T)) {
    T value;
    std::memcpy(&value, &bytes[at], sizeof(T));
    if constexpr (std::is_same_v<T, Bf16>) {
      values.push_back(to_float(value));
    } else {
      values.push_back(value);
    }
  }
}

}  // namespace

HyenaCase::HyenaCase(int tap_count, int width, const std::vector<int>& lengths, uint64_t seed)
    : tap_count(tap_count), width(width) {
  Random random(seed);
  input_taps = random.normal(kInputTaps * 3 * width, 0.6F);
  if (tap_count > 0) {
    taps = narrowed(random.normal(tap_count * width, 1 / std::sqrt(static_cast<float>(tap_count))));
  } else {
    for (int i = 0; i < kModes * width; ++i) {
      poles.push_back(random_pole(random));
      residues.push_back(random.uniform(-1, 1) * std::sqrt(1.01F - poles.back()));  // so that no mode drowns the rest
    }
  }
  if (tap_count != kShortFilter) skip = random.normal(width);
  for (const int length : lengths) projections.push_back(random.normal(size_t{3} * length * width));
}

StripLayout HyenaCase::layout() const {
  return {ElementType::kBf16, tap_count == 0 ? 0 : static_cast<int>(std::bit_ceil(static_cast<unsigned>(tap_count)))};
}

HyenaRun::HyenaRun(Backend& backend, const HyenaCase& inputs, StateView slots)
    : backend_(backend), inputs_(inputs), arena_(backend), outputs_(inputs.projections.size()) {
  const auto place = [&](const auto& values) { return values.empty() ? nullptr : arena_.place(values); };
  op_.filter = {place(inputs.input_taps), place(inputs.taps),     inputs.tap_count,
                place(inputs.poles),      place(inputs.residues), place(inputs.skip)};
  op_.layout = inputs.layout();
  op_.width = inputs.width;
  op_.slots = slots;
  const int slot_count = static_cast<int>(outputs_.size()) + 1;
  if (slots.first == nullptr) {
    op_.slots = {arena_.room<std::byte>(slot_count * inputs.slot_bytes()), inputs.slot_bytes()};
  } else {
    const std::vector unused(inputs.slot_bytes(), kNanByte);
    for (int slot = 0; slot < slot_count; ++slot) backend.upload(slots[slot], unused);
  }
}

/// Exactly, so that the sentinels touch; and steps of one size keep their addresses, as a replay needs.
void HyenaRun::make_room(int rows) {
  if (std::exchange(room_rows_, rows) == rows) return;
  step_arena_.emplace(backend_);
  spans_ = step_arena_->room<Span>(rows);
  projections_ = step_arena_->activation_room(size_t{3} * rows * inputs_.width);
  op_.projections = projections_;
  op_.output = step_arena_->activation_room(static_cast<size_t>(rows) * inputs_.width);
}

void HyenaRun::upload_activations(const std::vector<float>& values) {
  if (backend_.activation_type() == ElementType::kFp32) {
    return backend_.queue_upload(projections_, std::as_bytes(std::span(values)));
  }
  const std::vector<Bf16> narrow = narrowed(values);
  backend_.queue_upload(projections_, std::as_bytes(std::span(narrow)));
}

Span HyenaRun::append_turn(const HyenaTurn& turn, std::vector<float>& projections) const {
  const size_t row_size = size_t{3} * inputs_.width;
  const Span span{.first_row = static_cast<int>(projections.size() / row_size),
                  .rows = turn.rows + turn.rejected,
                  .position = position_of(turn.sequence),
                  .slot = turn.sequence + 1};
  const std::vector<float>& all = inputs_.projections.at(turn.sequence);
  if ((span.position + turn.rows) * row_size > all.size()) throw std::out_of_range("a turn passes its sequence's end");
  projections.insert(projections.end(), &all[span.position * row_size],
                     all.data() + (span.position + turn.rows) * row_size);
  const std::vector<float> others = Random(span.position).normal(turn.rejected * row_size);
  projections.insert(projections.end(), others.begin(), others.end());
  return span;
}

void HyenaRun::upload_batch(const std::vector<Span>& spans, const std::vector<float>& projections, int window) {
  const int rows = static_cast<int>(projections.size()) / (3 * inputs_.width);
  make_room(rows);
  upload_activations(projections);
  backend_.queue_upload(spans_, std::as_bytes(std::span(spans)));
  op_.batch = {.spans = spans_, .sequences = static_cast<int>(spans.size()), .rows = rows, .window = window};
}

void HyenaRun::step(const HyenaStep& turns, bool by_fft, bool replayed) {
  const size_t width = inputs_.width;
  std::vector<Span> spans;
  std::vector<float> projections;
  int rows = 0;
  for (const HyenaTurn& turn : turns) {
    if (turn.rows > 0) {
      spans.push_back(append_turn(turn, projections));
      rows += turn.rows;
    } else if (backend_.takes_padding()) {
      spans.push_back({.first_row = rows++});
      projections.insert(projections.end(), 3 * width, NAN);
    }
  }
  if (spans.empty()) return;

  upload_batch(spans, projections, 1);
  if (!op_.batch.decoding()) op_.batch.spans_on_host = spans.data();
  op_.by_fft = by_fft;
  if (replayed) {
    backend_.run_step({this, op_.batch.sequences, rows, rows}, [&] { backend_.hyena(op_); });
  } else {
    backend_.hyena(op_);
  }

  const std::vector<float> output = step_arena_->read_activations(op_.output, rows * width);
  for (const Span& span : spans) {
    const float* first = &output[span.first_row * width];
    if (span.rows > 0) {
      outputs_[span.slot - 1].insert(outputs_[span.slot - 1].end(), first, first + span.rows * width);
    } else if (std::count(first, first + width, 0.0F) != inputs_.width) {
      throw std::runtime_error("a padding row's output is not zero");
    }
  }
}

HyenaOp HyenaRun::check(const HyenaStep& turns, int window) {
  const size_t width = inputs_.width;
  std::vector<Span> spans;
  std::vector<float> projections;
  for (const HyenaTurn& turn : turns) spans.push_back(append_turn(turn, projections));
  projections.resize(3 * width * pad_checking_batch(backend_, spans, window), NAN);
  upload_batch(spans, projections, window);
  op_.by_fft = false;

  const std::vector<std::vector<std::byte>> before = state();
  backend_.hyena(op_);
  if (state() != before) throw std::runtime_error("checking drafts changed a slot");
  const std::vector<float> output = step_arena_->read_activations(op_.output, op_.batch.rows * width);
  for (size_t i = 0; i < turns.size(); ++i) {
    const float* first = &output[spans[i].first_row * width];
    outputs_[turns[i].sequence].insert(outputs_[turns[i].sequence].end(), first, first + turns[i].rows * width);
  }
  return op_;
}

std::vector<std::vector<std::byte>> HyenaRun::state() {
  std::vector<std::vector<std::byte>> slots;
  for (int slot = 0; slot <= static_cast<int>(outputs_.size()); ++slot) {
    slots.push_back(arena_.read(op_.slots[slot], inputs_.slot_bytes()));
  }
  return slots;
}

void HyenaRun::take_over(const HyenaRun& other, const std::vector<std::vector<std::byte>>& state) {
  outputs_ = other.outputs_;
  for (int slot = 0; slot < static_cast<int>(state.size()); ++slot) backend_.queue_upload(op_.slots[slot], state[slot]);
}

Results HyenaRun::results() {
  std::vector<float> output;
  std::vector<float> projections;
  std::vector<float> inner;
  for (const std::vector<float>& one : outputs_) output.insert(output.end(), one.begin(), one.end());
  for (const std::vector<std::byte>& slot : state()) {
    for (size_t first = 0; first < slot.size(); first += op_.layout.bytes()) {
      const std::span strip = std::span(slot).subspan(first, op_.layout.bytes());
      append_as_floats<Bf16>(projections, strip.first(op_.layout.inner_offset()));
      const auto append = inputs_.tap_count > 0 ? append_as_floats<Bf16> : append_as_floats<float>;
      append(inner, strip.subspan(op_.layout.inner_offset()));
    }
  }
  return {{"output", output}, {"projections", projections}, {"inner state", inner}};
}

Results run_hyena_steps(Backend& backend, const HyenaCase& inputs, const std::vector<HyenaStep>& steps, bool by_fft) {
  HyenaRun run(backend, inputs);
  for (const HyenaStep& step : steps) run.step(step, by_fft);
  return run.results();
}

std::vector<Check> hyena_checks_of(const std::string& name, const HyenaCase& inputs,
                                   const std::vector<HyenaStep>& steps, bool by_fft) {
  const auto run = [=](Backend& backend) { return run_hyena_steps(backend, inputs, steps, by_fft); };
  if (inputs.tap_count > 0 && !by_fft) {
    return {{name, [run](Backend& backend) {
               Results results = run(backend);
               for (float& value : results.at("output")) value = round_to_bf16(value);
               return results;
             }}};
  }
  const auto only_state = [run](Backend& backend) {
    Results results = run(backend);
    results.erase("output");
    return results;
  };
  return {{name, run, kHyenaOutputTolerance},
          {name + ", final state", only_state, inputs.tap_count > 0 ? 0 : kHyenaModesTolerance}};
}

}  // namespace replisome::kernels::check
