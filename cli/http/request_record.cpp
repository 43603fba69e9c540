#include "cli/http/request_record.h"

#include <fmt/core.h>

#include <algorithm>

#include "actors/log.h"
#include "cli/io/text.h"
#include "schemas/messages.h"

namespace replisome::cli::http {
namespace {

constexpr size_t kMostIdBytes = 128;

bool suits_an_id(char c) {
  return is_letter(c) || (c >= '0' && c <= '9') || std::string_view("-_.:/+=@").find(c) != std::string_view::npos;
}

}  // namespace

void RequestRecord::identify(std::string_view offered) {
  const bool fit =
      !offered.empty() && offered.size() <= kMostIdBytes && std::all_of(offered.begin(), offered.end(), suits_an_id);
  id = fit ? std::string(offered) : fmt::format("{:016x}{:016x}", wire::random_id(), wire::random_id());
}

int64_t RequestRecord::elapsed_ms() const {
  return std::chrono::round<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start).count();
}

void RequestRecord::log() const {
  using actors::LogLevel;
  const int ending = broken_with == 0 ? status : broken_with;
  const LogLevel level = ending == 500 ? LogLevel::kError : (is_probe ? LogLevel::kDebug : LogLevel::kInfo);
  actors::log_event(level, broken_with == 0 ? "HTTP request answered" : "HTTP answer broken off",
                    {{"request_id", id}, {"route", route}, {"status", ending}, {"duration_ms", elapsed_ms()}});
}

}  // namespace replisome::cli::http
