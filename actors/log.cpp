#include "actors/log.h"

#include <spdlog/pattern_formatter.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>
#include "engine/text/utf8.h"

namespace replisome::actors {
namespace {

struct LoggedEvent {
  std::string_view message;
  std::initializer_list<LogField> fields;
};

/// An spdlog message is only text, but it is formatted on the thread that logs it.
thread_local const LoggedEvent* event_being_logged = nullptr;

spdlog::level::level_enum severity_of(LogLevel level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return kLevels.at(static_cast<size_t>(level));
}

/// In ASCII, since some readers also break lines at U+0085 and U+2028. Bytes that are not UTF-8 become U+FFFD.
std::string log_literal(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

std::string log_literal(const LogField& field) { return field.is_number ? field.value : log_literal(field.value); }

/// The control characters of Unicode, and its two other line breaks.
bool disturbs_a_line(uint32_t c) { return c < ' ' || (c >= 0x7f && c <= 0x9f) || c == 0x2028 || c == 0x2029; }

std::string as_text_line(std::string_view text) {
  const std::string valid = engine::made_valid_utf8(text);
  std::string line;
  for (std::string_view rest = valid; !rest.empty();) {
    const uint32_t code = engine::take_character(rest);
    if (!disturbs_a_line(code)) {
      line += engine::to_utf8(code);
    } else {
      line += code < 0x80 ? fmt::format("\\x{:02x}", code) : fmt::format("\\u{:04x}", code);
    }
  }
  return line;
}

std::string as_json_members(const LoggedEvent& event) {
  std::string fields;
  for (const LogField& field : event.fields) {
    fields += fmt::format("{}{}:{}", fields.empty() ? "" : ",", log_literal(field.name), log_literal(field));
  }
  return fmt::format(R"("message":{},"fields":{{{}}})", log_literal(event.message), fields);
}

class MessageFlag : public spdlog::custom_flag_formatter {
 public:
  explicit MessageFlag(LogFormat format) : format_(format) {}

  void format(const spdlog::details::log_msg& logged, const std::tm& /*time*/, spdlog::memory_buf_t& line) override {
    const LoggedEvent plain{{logged.payload.data(), logged.payload.size()}};
    line.append(format_ == LogFormat::kText
                    ? as_text_line(plain.message)
                    : as_json_members(event_being_logged != nullptr ? *event_being_logged : plain));
  }

  std::unique_ptr<custom_flag_formatter> clone() const override { return std::make_unique<MessageFlag>(format_); }

 private:
  LogFormat format_;
};

}  // namespace

void log_event(LogLevel level, std::string_view message, std::initializer_list<LogField> fields) {
  if (!spdlog::should_log(severity_of(level))) return;
  std::string line(message);
  for (const LogField& field : fields) line += fmt::format(" {}={}", field.name, log_literal(field));
  const LoggedEvent event{message, fields};
  event_being_logged = &event;
  spdlog::log(severity_of(level), line);
  event_being_logged = nullptr;
}

void start_service_log(LogFormat format, LogLevel least, std::string_view role) {
  const bool json = format == LogFormat::kJson;
  auto formatter = std::make_unique<spdlog::pattern_formatter>(json ? spdlog::pattern_time_type::utc
                                                                    : spdlog::pattern_time_type::local);
  formatter->add_flag<MessageFlag>('*', format);
  formatter->set_pattern(
      json ? fmt::format(R"({{"time":"%Y-%m-%dT%H:%M:%S.%fZ","level":"%l","role":{},%*}})", log_literal(role))
           : "%Y-%m-%dT%H:%M:%S.%e%z %^%l%$: %*");
  spdlog::set_formatter(std::move(formatter));
  spdlog::set_level(severity_of(least));
}

}  // namespace replisome::actors
