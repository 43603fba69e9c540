#include "engine/scheduler/sequence.h"

#include <algorithm>
#include <limits>

namespace replisome::engine {
namespace {

/// Zero means "off", so a tiny value must not round to it.
float as_parameter(double value) {
  using Limits = std::numeric_limits<float>;
  return value == 0 ? 0 : static_cast<float>(std::clamp<double>(value, Limits::min(), Limits::max()));
}

}  // namespace

Sequence::Sequence(Task task, Job job, const Tokenizer& tokenizer, OnEvent on_event)
    : task(task),
      flow(job.flow),
      request(std::move(job.request)),
      tokens(std::move(job.prompt)),
      prompt_length(length()),
      on_event(std::make_shared<const OnEvent>(std::move(on_event))),
      text(tokenizer, request),
      allowed(job.allowed),
      receivers_drafter(std::move(job.receivers_drafter)) {
  for (const Token id : job.generated) append({id});  // for the text that is held back
}

Sequence::Sequence(ReadJob job, std::unique_ptr<Reader> its_reader, const Tokenizer& tokenizer, OnEvent on_event)
    : Sequence(Task::kRead, {.prompt = std::move(job.tokens), .flow = job.flow}, tokenizer, std::move(on_event)) {
  reader = std::move(its_reader);
  shared_prefix = static_cast<int>(job.request.shared_prefix);
}

void Sequence::drop_state() {
  state = origin = {};
  consumed = committed = 0;
  forks.clear();
  first.reset();
  drafting.position = 0;
  drafting.made.clear();
  may_send = false;
}

bool Sequence::fully_planned() const {
  if (reader) return consumed == planned_length();
  if (task == Task::kPrefill) return consumed == length();
  return planned_length() - prompt_length == request.max_new_tokens;
}

bool Sequence::paused() const {
  if (reader) return reader->most_rows() == 0;
  return task == Task::kGenerate && (halt != Halt::kNo || planned_length() - prompt_length >= allowed);
}

int Sequence::most_rows() const {
  if (fully_planned() || paused()) return 0;
  int end = std::min(planned_length(), static_cast<int>(state.pages.size()) * kernels::kPageTokens);
  if (const auto fork = forks.upper_bound(consumed); fork != forks.end()) end = std::min(end, *fork);
  const int rows = std::max(end - consumed, 0);
  return reader ? std::min(rows, reader->most_rows()) : rows;
}

kernels::Sampling Sequence::next_sampling() const {
  return {
      .seed = request.seed,
      .position = planned_length(),
      .temperature = as_parameter(request.temperature),
      .min_p = as_parameter(request.min_p),
      .top_k = static_cast<int32_t>(std::min<int64_t>(request.top_k.value_or(0), std::numeric_limits<int32_t>::max())),
      .top_p = as_parameter(request.top_p),
      .restricted = request.dna_only ? 1 : 0};
}

TokenEvent Sequence::append(SampledToken token) {
  TokenEvent event{.position = length(), .token = std::move(token), .cached_tokens = cached_prompt_tokens()};
  tokens.push_back(event.token.id);
  const bool at_limit = length() - prompt_length == request.max_new_tokens;
  event.text = text.push(tokens.back(), at_limit);
  if (text.met_end_token() || text.met_stop_string()) {
    event.finish = FinishReason::kStop;
  } else if (at_limit) {
    event.finish = FinishReason::kLength;
  }
  return event;
}

}  // namespace replisome::engine
