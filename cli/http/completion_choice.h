#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/http/completion_request.h"
#include "engine/text/utf8.h"

namespace replisome::cli::http {

/// One of a completion's choices. It gathers tokens, and gives them up as OpenAI's JSON: once, or piece by piece.
class Choice {
 public:
  Choice(size_t index, Stream stream, const CompletionRequest& request);

  /// Takes the tokens that have arrived, and says whether there was news. Throws Error.
  bool gather();
  Stream& stream() { return stream_; }
  bool has_ended() const { return finish_reason_.has_value(); }
  /// These two once it has ended.
  const Usage& usage() const { return usage_; }
  const Model& model() const { return model_; }

  /// What has gathered since the last call.
  std::string take_json();

 private:
  /// JSON values, a token each.
  struct Logprobs {
    std::vector<std::string> tokens;
    std::vector<float> chosen;
    std::vector<std::string> top;
    std::vector<size_t> offsets;
  };

  void add(const Token& token);
  /// Of the character in which the next token's bytes begin.
  size_t offset_of(std::string_view bytes);

  size_t index_;
  Stream stream_;
  std::optional<int64_t> top_logprobs_;
  std::string text_;
  Logprobs logprobs_;
  engine::Utf8Decoder decoder_;
  size_t next_offset_ = 0;  // in characters
  std::optional<FinishReason> finish_reason_;
  Usage usage_;
  Model model_;
  std::optional<Speculation> speculation_;
};

}  // namespace replisome::cli::http
