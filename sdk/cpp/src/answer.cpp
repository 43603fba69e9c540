#include "sdk/cpp/src/answer.h"

#include <algorithm>

#include "sdk/cpp/src/convert.h"

namespace replisome::sdk {
namespace {

Error tokens_lost() { return {ErrorCode::kUnavailable, "tokens were lost on the way from the coordinator"}; }

}  // namespace

Answer::Answer(const GenerateRequest& request, uint64_t seed)
    : wants_logits_(request.return_logits), window_(request.terms.window) {
  result_.seed = seed;
}

void Answer::admit(const wire::Admitted& admitted) {
  const std::lock_guard lock(mutex_);
  if (count() == 0) first_position_ = admitted.prompt_tokens;
}

void Answer::add(const wire::Token& token) {
  const std::lock_guard lock(mutex_);
  if (ended_) return;
  if (count() == 0) {
    if (first_position_ == 0) first_position_ = token.position;  // an old coordinator does not say
    logits_per_token_ = std::ssize(token.logits);
  }
  const int64_t expected = first_position_ + count();
  if (token.position < expected) return;
  if (token.position > expected) throw tokens_lost();
  if (token.logits.empty() == wants_logits_ || std::ssize(token.logits) != logits_per_token_) {
    throw Error(ErrorCode::kWorkerFailure, "a token's logits are not those that the request asked for");
  }
  result_.logits.insert(result_.logits.end(), token.logits.begin(), token.logits.end());
  result_.completion += token.text;
  result_.token_ids.push_back(token.id);
  result_.logprobs.push_back(token.logprob);
  result_.usage.cached_tokens = std::max(result_.usage.cached_tokens, token.cached_tokens);
  arrivals_.push_back({result_.completion.size(), elapsed_ms()});
  for (const auto& [id, logprob, bytes] : token.candidates) arrivals_.back().candidates.push_back({id, logprob, bytes});
  if (const auto& share = token.speculation) {
    arrivals_.back().speculation = {share->drafted, share->accepted, share->relaxed};
    const Speculation sum = result_.speculation.value_or(Speculation{});
    result_.speculation = {sum.drafted + share->drafted, sum.accepted + share->accepted, sum.relaxed || share->relaxed};
  }
  result_.timing.first_token_ms = arrivals_.front().elapsed_ms;
  last_finish_ = token.finish;
  grown_.notify_all();
}

void Answer::finish(const wire::Finished& finished) {
  const std::lock_guard lock(mutex_);
  if (!ended_) conclude(finished);
}

bool Answer::finish_alone(const wire::Model& model) {
  const std::lock_guard lock(mutex_);
  if (last_finish_ == wire::Finish::kNone) return false;
  conclude({0, last_finish_, first_position_, count(), false, model, result_.usage.cached_tokens});
  return true;
}

void Answer::conclude(const wire::Finished& finished) {
  result_.finish_reason = finished.reason == wire::Finish::kStop ? FinishReason::kStop : FinishReason::kLength;
  result_.usage = {finished.prompt_tokens, finished.completion_tokens,
                   std::min(finished.cached_tokens, finished.prompt_tokens)};
  result_.timing.total_ms = elapsed_ms();
  result_.handed_off = finished.handed_off;
  result_.model = from_wire(finished.model);
  end(finished.completion_tokens == count() ? std::nullopt : std::optional(tokens_lost()));
}

void Answer::fail(const Error& error) {
  const std::lock_guard lock(mutex_);
  if (!ended_) end(error);
}

bool Answer::begun() const {
  const std::lock_guard lock(mutex_);
  return count() > 0;
}

wire::Delivered Answer::begin_attempt() {
  const std::lock_guard lock(mutex_);
  acknowledged_ = 0;
  return {.tokens = result_.token_ids};
}

std::optional<uint64_t> Answer::newly_taken() {
  const std::lock_guard lock(mutex_);
  const size_t taken = takes_all_ ? arrivals_.size() : read_;
  // A few messages a window keep the worker running.
  if (window_ == 0 || taken < acknowledged_ + std::max(window_ / 4, 1U)) return std::nullopt;
  acknowledged_ = taken;
  return taken;
}

void Answer::take_all() {
  const std::lock_guard lock(mutex_);
  takes_all_ = true;
}

std::optional<Token> Answer::next() {
  std::unique_lock lock(mutex_);
  grown_.wait(lock, [&] { return readable(); });
  if (read_ == arrivals_.size()) {
    if (error_) throw Error(*error_);
    return std::nullopt;
  }
  const size_t i = read_++;
  const size_t text_start = i == 0 ? 0 : arrivals_[i - 1].text_end;
  const auto logits = result_.logits.begin() + static_cast<int64_t>(i) * logits_per_token_;
  return Token{first_position_ + static_cast<int64_t>(i),
               result_.token_ids[i],
               result_.logprobs[i],
               result_.completion.substr(text_start, arrivals_[i].text_end - text_start),
               std::vector<float>(logits, logits + logits_per_token_),
               arrivals_[i].elapsed_ms,
               std::move(arrivals_[i].candidates),
               arrivals_[i].speculation};
}

bool Answer::wait_for(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  if (timeout.count() <= 0) return readable();  // even a wait that has expired sleeps for the timer's slack
  return grown_.wait_for(lock, timeout, [&] { return readable(); });
}

GenerateResult Answer::result() {
  std::unique_lock lock(mutex_);
  done_.wait(lock, [&] { return ended_; });
  if (error_) throw Error(*error_);
  return result_;
}

double Answer::elapsed_ms() const {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_).count();
}

void Answer::end(std::optional<Error> error) {
  ended_ = true;
  error_ = std::move(error);
  grown_.notify_all();
  done_.notify_all();
}

}  // namespace replisome::sdk
