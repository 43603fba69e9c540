#include "cli/http/completion_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "actors/candidates.h"
#include "cli/http/routes.h"
#include "engine/text/byte_tokenizer.h"

namespace replisome::cli::http {
namespace {

/// A token that spells no whole characters is named by its bytes, as at OpenAI, and a special one by its id.
std::string token_json(const Candidate& token) {
  if (token.bytes.empty()) return json_string(fmt::format("token_id:{}", token.id));
  if (engine::valid_utf8_bytes(token.bytes) == token.bytes.size()) return json_string(token.bytes);
  std::string name = "bytes:";
  for (const unsigned char byte : token.bytes) name += fmt::format("\\x{:02x}", byte);
  return json_string(name);
}

/// Evo 2's, from its logits. In text, every id below the blank's is a blank; as keys they must differ.
std::vector<Candidate> byte_candidates(const Token& token, int64_t count) {
  std::vector<Candidate> spelled;
  for (const wire::Candidate& each : actors::candidates_of(token.logits, {token.id, token.logprob}, count)) {
    spelled.push_back({each.id, each.logprob, each.id < ' ' ? "" : engine::token_text(each.id)});
  }
  return spelled;
}

size_t characters_in(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char byte) { return !engine::is_continuation(byte); });
}

}  // namespace

Choice::Choice(size_t index, Stream stream, const CompletionRequest& request)
    : index_(index),
      stream_(std::move(stream)),
      top_logprobs_(request.top_logprobs),
      text_(request.echo ? request.prompts[index / request.samples] : "") {}

bool Choice::gather() {
  bool news = false;
  while (!has_ended() && stream_.wait_for({})) {
    news = true;
    if (const std::optional<Token> token = stream_.next()) {
      add(*token);
    } else {
      const GenerateResult result = stream_.result();
      finish_reason_ = result.finish_reason;
      usage_ = result.usage;
      model_ = result.model;
      speculation_ = result.speculation;
    }
  }
  return news;
}

void Choice::add(const Token& token) {
  text_ += token.text;
  if (!top_logprobs_) return;
  const bool is_byte = token.candidates.empty();
  std::vector<std::string> top;
  for (const Candidate& candidate : is_byte ? byte_candidates(token, *top_logprobs_) : token.candidates) {
    if (candidate.id == token.id) {
      logprobs_.tokens.push_back(token_json(candidate));
      logprobs_.offsets.push_back(is_byte ? next_offset_++ : offset_of(candidate.bytes));
    } else if (*top_logprobs_ == 0) {
      continue;
    }
    top.push_back(fmt::format("{}:{}", token_json(candidate), candidate.logprob));
  }
  logprobs_.chosen.push_back(token.logprob);
  logprobs_.top.push_back(fmt::format("{{{}}}", fmt::join(top, ",")));
}

size_t Choice::offset_of(std::string_view bytes) {
  if (!bytes.empty() && !engine::is_continuation(bytes.front())) next_offset_ += characters_in(decoder_.flush());
  return std::exchange(next_offset_, next_offset_ + characters_in(decoder_.push(bytes)));
}

std::string Choice::take_json() {
  const Logprobs taken = std::exchange(logprobs_, {});
  const std::string logprobs =
      top_logprobs_ ? fmt::format(R"({{"tokens":[{}],"token_logprobs":[{}],"top_logprobs":[{}],"text_offset":[{}]}})",
                                  fmt::join(taken.tokens, ","), fmt::join(taken.chosen, ","), fmt::join(taken.top, ","),
                                  fmt::join(taken.offsets, ","))
                    : "null";
  const char* reason = finish_reason_ == FinishReason::kStop ? R"("stop")" : R"("length")";
  return fmt::format(R"({{"index":{},"text":{},"logprobs":{},"finish_reason":{},"seed":{}{}}})", index_,
                     json_string(std::exchange(text_, {})), logprobs, has_ended() ? reason : "null", stream_.seed(),
                     speculation_field(speculation_));
}

}  // namespace replisome::cli::http
