#include "engine/model/runner.h"

#include <algorithm>
#include <cstring>

namespace replisome::engine {

Runner::Runner(Model& model, const Cache& cache, const StepLimits& limits, std::span<const Token, 4> bases,
               const Checking& checking)
    : backend_(cache.backend()),
      model_(model),
      cache_(cache),
      mirror_(model.is_split() ? cache.mirror() : nullptr),
      head_elsewhere_(checking.head_elsewhere),
      tokens_(backend_, limits.rows),
      spans_(backend_, limits.sequences),
      pages_(backend_, limits.pages),
      logit_rows_(backend_, limits.logit_rows),
      sampling_(backend_, limits.logit_rows),
      targets_(backend_, limits.logit_rows),
      logits_(backend_, static_cast<size_t>(limits.logit_rows) * logit_stride()),
      samples_(backend_, limits.logit_rows),
      scores_(backend_, limits.logit_rows),
      drafts_(backend_, limits.checked_rows),
      kept_(backend_, limits.sequences),
      relaxation_(checking.relaxation) {
  if (checking.head != nullptr) head_passes_.emplace(*checking.head, cache, limits);
  std::vector<uint8_t> allowed(model.vocabulary());
  std::copy(bases.begin(), bases.end(), bases_.begin());
  for (const Token id : bases) {
    if (id >= 0) allowed[id] = 1;
  }
  allowed_ = {backend_, allowed};
  const int blocks = static_cast<int>(cache.layout().layers.size());
  if (mirror_ != nullptr) mirror_->start(limits, checking.head != nullptr && checking.head->reads(blocks));
}

size_t Runner::logit_stride() const { return model_.vocabulary() + model_.logit_padding(); }

Runner::~Runner() { backend_.forget_steps(this); }

const Step& Runner::padded(const Step& step) {
  if (!step.replayable() || !backend_.replays_steps()) return step;
  padded_ = step;
  padded_.pad(backend_.padded_sequences(static_cast<int>(step.spans.size())));
  return padded_;
}

void Runner::launch(const Step& step) {
  if (mirror_ != nullptr) mirror_->launch(step);
  const Step& sent = padded(step);
  upload(sent);
  if (!step.copied_before) {
    for (const StateCopy& copy : step.copies_before) backend_.queue_copy(copy.to, copy.from, copy.bytes);
  }
  LayerTaps taps{step.layers, {}, tap_room_, tap_room_bytes_};
  const int sequences = static_cast<int>(sent.spans.size());
  if (sent.replayable()) {
    const int rows = static_cast<int>(sent.tokens.size());
    backend_.run_step({this, sequences, rows, rows, sent.window, sent.head_passes}, [&] { issue(sent, nullptr); });
  } else {
    issue(sent, step.layers.empty() ? nullptr : &taps);
  }
  for (const StateCopy& copy : step.copies_after) backend_.queue_copy(copy.to, copy.from, copy.bytes);

  const auto await = [&]<class T>(const kernels::DeviceArray<T>& array, size_t count) {
    return Awaited<T>{backend_.queue_download(array.data(), count * sizeof(T)), count};
  };
  Launched launched{.layers = std::move(taps.outputs)};
  if (step.returns_logits) launched.logits = await(logits_, step.sampled_rows.size() * logit_stride());
  if (!step.scored_rows.empty()) launched.scores = await(scores_, step.scored_rows.size());
  if (head_passes_ && step.head_passes > 0) {
    launched.head_passes = step.head_passes;
    launched.drafted = await(head_passes_->drafted(), sent.spans.size() * step.head_passes);
  }
  launched.samples = await(samples_, step.sampled_rows.size());  // even none: waiting for it is waiting for the step
  launched_.push_back(std::move(launched));
}

void Runner::upload(const Step& step) {
  tokens_.assign(step.tokens);
  spans_.assign(step.spans);
  pages_.assign(step.pages);
  sampling_.assign(step.sampling);
  targets_.assign(step.targets);
  drafts_.assign(step.drafts);
  if (head_passes_) head_passes_->upload(step);
  std::vector<int32_t> logit_rows = step.sampled_rows;
  logit_rows.insert(logit_rows.end(), step.scored_rows.begin(), step.scored_rows.end());
  logit_rows_.assign(logit_rows);
}

void Runner::issue(const Step& step, LayerTaps* taps) {
  const int sampled = static_cast<int>(step.sampled_rows.size());
  const int scored = static_cast<int>(step.scored_rows.size());
  const int vocabulary = model_.vocabulary();
  kernels::Batch batch{spans_.data(), pages_.data(), static_cast<int>(step.spans.size()),
                       static_cast<int>(step.tokens.size()), static_cast<int>(pages_.size())};
  batch.window = step.window;
  if (!batch.decoding() && !batch.checking()) batch.spans_on_host = step.spans.data();
  const bool head_follows = head_passes_ && !step.next_tokens.empty();
  backend_.feed({samples_.data(), tokens_.data(), batch.rows});
  model_.forward({.batch = batch,
                  .tokens = tokens_.data(),
                  .blocks = step.blocks,
                  .logit_rows = logit_rows_.data(),
                  .logit_count = sampled + scored,
                  .logit_rows_in_order = step.replayable(),
                  .logits = logits_.data(),
                  .taps = taps,
                  .head = head_follows ? &head_passes_->head() : nullptr,
                  .head_elsewhere = head_elsewhere_ && !step.next_tokens.empty()},
                 cache_);
  const kernels::SampleOp sample{logits_.data(), sampling_.data(), allowed_.data(),       samples_.data(),
                                 sampled,        vocabulary,       model_.logit_padding()};
  backend_.sample(sample);
  if (batch.checking()) accept(batch);
  if (head_follows) head_passes_->issue(batch, batch.checking() ? kept_.data() : batch.spans, sample, step.head_passes);
  backend_.score({.logits = logits_.data() + sampled * logit_stride(),
                  .targets = targets_.data(),
                  .bases = {bases_[0], bases_[1], bases_[2], bases_[3]},
                  .output = scores_.data(),
                  .rows = scored,
                  .vocabulary = vocabulary,
                  .padding = model_.logit_padding()});
}

/// Keys and values of rejected rows stay in the pages, past the sequence's end, until its next rows overwrite them.
void Runner::accept(kernels::Batch batch) {
  if (relaxation_) {
    backend_.relax({logits_.data(), drafts_.data(), samples_.data(), batch.rows, model_.vocabulary(),
                    model_.logit_padding(), relaxation_->top_k, relaxation_->delta});
  }
  backend_.accept({batch.spans, drafts_.data(), samples_.data(), kept_.data(), batch.sequences});
  batch.spans = kept_.data();
  model_.commit(batch, cache_);
}

std::vector<float> Runner::without_padding(std::vector<float> logits) const {
  if (model_.logit_padding() == 0) return logits;
  const size_t vocabulary = model_.vocabulary();
  const size_t rows = logits.size() / logit_stride();
  for (size_t row = 1; row < rows; ++row) {
    std::memmove(&logits[row * vocabulary], &logits[row * logit_stride()], vocabulary * sizeof(float));
  }
  logits.resize(rows * vocabulary);
  return logits;
}

StepResult Runner::collect() {
  if (mirror_ != nullptr) mirror_->collect();
  Launched oldest = std::move(launched_.front());
  launched_.pop_front();
  const auto arrived = []<class T>(const Awaited<T>& awaited) {
    if (!awaited.bytes) return std::vector<T>();
    const auto* first = reinterpret_cast<const T*>(awaited.bytes());
    return std::vector<T>(first, first + awaited.count);
  };
  StepResult result{arrived(oldest.samples), without_padding(arrived(oldest.logits)), arrived(oldest.scores),
                    std::move(oldest.layers)};
  const std::vector<kernels::Sample> drafted = arrived(oldest.drafted);
  const size_t passes = oldest.head_passes;
  for (size_t index = 0; index < drafted.size(); ++index) {
    result.drafted.push_back(drafted[index % passes * (drafted.size() / passes) + index / passes].token);
  }
  if (mirror_ != nullptr) mirror_->collected();
  return result;
}

StepResult Runner::run(const Step& step) {
  launch(step);
  return collect();
}

void Runner::run_padding(int sequences) {
  Step step;
  step.pad(sequences);
  run(step);
}

void Runner::record_decoding_steps() {
  for (int sequences = static_cast<int>(spans_.size()); sequences > 0; --sequences) {
    if (backend_.padded_sequences(sequences) == sequences) run_padding(sequences);
  }
}

}  // namespace replisome::engine
