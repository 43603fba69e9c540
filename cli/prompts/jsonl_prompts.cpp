#include "cli/prompts/jsonl_prompts.h"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "cli/io/text.h"
#include "cli/prompts/jsonl_fields.h"

namespace replisome::cli {
namespace {

using nlohmann::json;

/// One line's object. A null field counts as absent.
class PromptLine {
 public:
  explicit PromptLine(const LineReader& lines) : lines_(lines) {
    const auto note_key = [this](int depth, json::parse_event_t event, const json& parsed) {
      if (depth == 1 && event == json::parse_event_t::key) keys_.push_back(parsed.get<std::string>());
      // No field of ours nests, so what does is dropped here, however deep.
      return depth <= 1;
    };
    try {
      object_ = json::parse(lines.line(), note_key);
    } catch (const json::parse_error& error) {
      const std::string_view rest = lines.line().substr(std::min(error.byte - 1, lines.line().size()));
      lines.fail(fmt::format("each line must be one whole JSON object: {}{}", cause_of(error),
                             rest.empty() ? "" : ", at " + excerpt(rest)));
    } catch (const json::out_of_range& error) {
      lines.fail(cause_of(error));
    }
    if (!object_.is_object()) lines.fail(fmt::format("expected a JSON object, found {}", excerpt(lines.line())));
  }

  /// Refuses keys that are repeated or look like a mistake, and adds the other unknown ones to `ignored`.
  void check_keys(std::set<std::string>& ignored) const {
    for (const std::string& key : keys_) {
      if (is_prompt_field(key)) {
        if (std::count(keys_.begin(), keys_.end(), key) > 1) lines_.fail(fmt::format("'{}' is given twice", key));
      } else if (const json* value = find(key)) {
        const bool is_coordinate = key == "stop" && value->is_number();
        const auto advice = is_coordinate ? std::nullopt : advice_for_unknown_field(key, keys_);
        if (advice) lines_.fail(fmt::format("unknown field {}: {}", excerpt(key), *advice));
        ignored.insert(key);
      }
    }
  }

  std::string prompt() const {
    const json* value = find("prompt");
    if (!value) lines_.fail("the field 'prompt' is missing or null");
    if (!value->is_string()) refuse("prompt", "a string");
    return value->get<std::string>();
  }

  std::string id() const {
    const json* value = find("id");
    if (!value) return {};
    if (!value->is_string() && !value->is_number()) refuse("id", "a string or a number");
    return value->is_string() ? value->get<std::string>() : value->dump();
  }

  std::optional<double> real(const std::string& key) const {
    if (!find(key)) return std::nullopt;
    return number(key).get<double>();
  }

  template <class Integer>
  std::optional<Integer> integer(const std::string& key) const {
    if (!find(key)) return std::nullopt;
    json value = number(key);
    if (value.is_number_float()) {  // pandas writes 10.0 in a column with gaps
      const double real = value.get<double>();
      if (real != std::trunc(real) || std::abs(real) >= 0x1p53) refuse(key, "a whole number of at most 64 bits");
      value = static_cast<int64_t>(real);
    }
    if (!(value.is_number_unsigned() ? std::in_range<Integer>(value.get<uint64_t>())
                                     : std::in_range<Integer>(value.get<int64_t>()))) {
      using Limits = std::numeric_limits<Integer>;
      refuse(key, fmt::format("between {} and {}", Limits::min(), Limits::max()));
    }
    return value.get<Integer>();
  }

 private:
  /// The library's message, without its prefix, its own line count and its copy of the input.
  static std::string cause_of(const json::exception& error) {
    std::string_view message = error.what();
    message = message.substr(0, message.find("; last read"));
    const size_t column = message.find("column");
    return printable(message.substr(column != std::string_view::npos ? column : message.find("] ") + 2, 200));
  }

  const json* find(const std::string& key) const {
    const auto found = object_.find(key);
    return found == object_.end() || found->is_null() ? nullptr : &*found;
  }

  /// Files made from CSV have their numbers in quotes.
  json number(const std::string& key) const {
    const json& field = *find(key);
    json value = field.is_string() ? json::parse(field.get<std::string>(), nullptr, false) : field;
    if (!value.is_number()) refuse(key, "a number");
    return value;
  }

  [[noreturn]] void refuse(const std::string& key, std::string_view expected) const {
    const json& value = *find(key);
    lines_.fail(fmt::format("'{}' must be {}, not {}", key, expected,
                            value.is_structured() ? fmt::format("an {}", value.type_name()) : excerpt(value.dump())));
  }

  const LineReader& lines_;
  std::vector<std::string> keys_;
  json object_;
};

}  // namespace

std::vector<Prompt> read_jsonl_prompts(LineReader& lines) {
  std::vector<Prompt> prompts;
  std::set<std::string> ignored;
  do {
    const PromptLine line(lines);
    line.check_keys(ignored);
    prompts.push_back({.id = line.id(),
                       .text = line.prompt(),
                       .place = lines.place(),
                       .max_new_tokens = line.integer<int64_t>("max_new_tokens"),
                       .temperature = line.real("temperature"),
                       .top_k = line.integer<int64_t>("top_k"),
                       .top_p = line.real("top_p"),
                       .min_p = line.real("min_p"),
                       .seed = line.integer<uint64_t>("seed")});
  } while (lines.next());
  for (const std::string& key : ignored) spdlog::warn("{}: the field {} is not used", lines.name(), excerpt(key));
  return prompts;
}

}  // namespace replisome::cli
