#include "cli/http/exchange.h"

#include <fmt/core.h>

namespace replisome::cli::http {
namespace {

HttpError timed_out() { return {504, "the request's timeout has passed", "timeout"}; }

int status_of(ErrorCode code) {
  if (code == ErrorCode::kInvalidRequest) return 422;
  if (code == ErrorCode::kOverloaded) return 429;
  return code == ErrorCode::kWorkerFailure ? 502 : 503;
}

}  // namespace

HttpError HttpError::current() {
  try {
    throw;
  } catch (const HttpError& error) {
    return error;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kDeadlineExceeded) return timed_out();
    return {status_of(error.code()), error.what()};
  } catch (const std::exception& error) {
    return {500, error.what()};  // it may quote the request, so only the client gets it
  }
}

std::string HttpError::json() const {
  const char* type = status == 429 ? "rate_limit_error" : (status < 500 ? "invalid_request_error" : "server_error");
  return fmt::format(R"({{"detail":{0},"error":{{"message":{0},"type":"{1}","param":{2},"code":null}}}})",
                     json_string(what()), type, field.empty() ? "null" : json_string(field));
}

void reject(std::string_view field, std::string_view complaint) {
  throw HttpError(422, fmt::format("{} {}", field, complaint), std::string(field));
}

Exchange::Exchange(Load& load, RequestRecord& record, std::function<void()> check_wanted)
    : load_(load), record_(record), check_wanted_(std::move(check_wanted)) {
  if (++load_.requests <= load_.most_requests) return;
  --load_.requests;
  throw HttpError(429, fmt::format("the server is overloaded: it holds its limit of {} requests", load_.most_requests));
}

Exchange::~Exchange() {
  load_.bytes -= held_;
  --load_.requests;
}

void Exchange::check_body_size(uint64_t bytes) {
  if (bytes > kMostBodyBytes) {
    throw HttpError(413, fmt::format("the body is longer than the limit of {} MiB", kMostBodyBytes >> 20));
  }
}

void Exchange::add_to_body(std::string_view bytes) {
  check_body_size(body_.size() + bytes.size());
  hold(3 * bytes.size());  // as it came, as parsed, and on its way to the cluster
  body_ += bytes;
}

void Exchange::expect_answer(double bytes, std::string_view field) {
  if (bytes > kMostAnswerBytes) {
    reject(field, fmt::format("would make an answer of {:.0f} MiB, and the limit is {} MiB; ask for less at a time",
                              std::ceil(bytes / 0x1p20), kMostAnswerBytes >> 20));
  }
  hold(2 * static_cast<size_t>(bytes));  // as it arrives, and as it is sent
}

std::chrono::milliseconds Exchange::time_left() const {
  if (!timeout_) return {};
  const std::chrono::milliseconds left = *timeout_ - std::chrono::milliseconds(elapsed_ms());
  if (left.count() <= 0) throw timed_out();
  return left;
}

Terms Exchange::next_terms(std::optional<Model> model) {
  return {.timeout = time_left(),
          .request_id = record_.id,
          .group = group_,
          .model = std::move(model),
          .retry_overloaded = parts_++ > 0};
}

void Exchange::hold(size_t bytes) {
  if ((load_.bytes += bytes) > kMostHeldBytes) {
    load_.bytes -= bytes;
    throw HttpError(429,
                    fmt::format("the server is overloaded: its requests would hold over {} GiB", kMostHeldBytes >> 30));
  }
  held_ += bytes;
}

}  // namespace replisome::cli::http
