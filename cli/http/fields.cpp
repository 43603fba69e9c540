#include "cli/http/fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/http/exchange.h"
#include "cli/io/text.h"

namespace replisome::cli::http {
namespace {

using Json = nlohmann::json;

// Far above any valid request's, and low enough that no body is slow to parse or large once parsed.
constexpr int kMostContainers = 64;
constexpr int kMostValues = 100'000;

[[noreturn]] void reject_body(const std::string& complaint) { throw HttpError(422, "the body " + complaint); }

Json parse_body(std::string_view body) {
  if (body.find('\0') != std::string_view::npos) reject_body("has a zero byte, and must be JSON in UTF-8");
  int containers = 0;
  int values = 0;
  std::set<std::string> names;
  const auto check = [&](int depth, Json::parse_event_t event, Json& parsed) {
    using Event = Json::parse_event_t;
    if ((event == Event::object_start || event == Event::array_start) && ++containers > kMostContainers) {
      reject_body(fmt::format("has more than {} lists and objects", kMostContainers));
    }
    if (++values > kMostValues) reject_body(fmt::format("has more than {} values", kMostValues));
    if (event == Event::key && depth == 1 && !names.insert(parsed.get<std::string>()).second) {
      reject_body(fmt::format("has the field {} twice", excerpt(parsed.get<std::string>())));
    }
    return true;
  };
  try {
    return Json::parse(body, check);
  } catch (const Json::parse_error& error) {
    // The message starts with the library's own code, and goes on to quote what may be a whole genome.
    std::string_view cause = error.what();
    cause = cause.substr(0, cause.find("; last read"));
    reject_body(fmt::format("is not valid JSON: {}", cause.substr(cause.find("] ") + 2)));
  } catch (const Json::out_of_range&) {
    reject_body("has a number that is too large");
  }
}

std::string shown(const Json& value) {
  if (value.is_string()) return "the text " + excerpt(value.get_ref<const std::string&>());
  if (value.is_structured()) return value.is_array() ? "a list" : "an object";
  return value.dump();
}

[[noreturn]] void reject_value(std::string_view name, std::string_view wanted, const Json& value) {
  reject(name, fmt::format("must be {}, not {}", wanted, shown(value)));
}

/// Some languages write 100 as 100.0.
std::optional<int64_t> whole_number(const Json& value) {
  if (value.is_number_unsigned() && value.get<uint64_t>() >> 63 != 0) return std::nullopt;
  if (value.is_number_integer()) return value.get<int64_t>();
  if (!value.is_number()) return std::nullopt;
  const double real = value;
  if (real != std::trunc(real) || std::abs(real) > 0x1p53) return std::nullopt;
  return static_cast<int64_t>(real);
}

}  // namespace

Fields::Fields(std::string_view body, Names known)
    : Fields(std::make_shared<const Json>(parse_body(body)), "the body", known) {}

Fields::Fields(std::shared_ptr<const Json> object, const std::string& place, Names known) : object_(std::move(object)) {
  if (!object_->is_object()) throw HttpError(422, fmt::format("{} must be an object, not {}", place, shown(*object_)));
  for (const auto& field : object_->items()) {
    if (std::find(known.begin(), known.end(), field.key()) != known.end()) continue;
    throw HttpError(422, fmt::format("{} has the unknown field {}; its fields are {}", place, excerpt(field.key()),
                                     fmt::join(known, ", ")));
  }
}

bool Fields::flag(const char* name) const {
  const Json* value = find(name);
  if (value != nullptr && !value->is_boolean()) reject_value(name, "true or false", *value);
  return value != nullptr && value->get<bool>();
}

std::optional<int64_t> Fields::integer(const char* name, int64_t least, int64_t most) const {
  const Json* value = find(name);
  if (value == nullptr) return std::nullopt;
  const std::optional<int64_t> whole = whole_number(*value);
  if (whole && *whole >= least && *whole <= most) return whole;
  const std::string end = most == std::numeric_limits<int64_t>::max() ? "" : fmt::format(" to {}", most);
  reject_value(name, fmt::format("a whole number from {}{}", least, end), *value);
}

std::optional<double> Fields::number(const char* name, double least, double most) const {
  const Json* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (value->is_number() && value->get<double>() >= least && value->get<double>() <= most) return value->get<double>();
  reject_value(name, fmt::format("a number from {}{}", least, std::isinf(most) ? "" : fmt::format(" to {}", most)),
               *value);
}

std::optional<std::chrono::milliseconds> Fields::duration(const char* name) const {
  const std::optional<double> seconds = number(name, 0.001, 1e6);
  if (!seconds) return std::nullopt;
  return std::chrono::round<std::chrono::milliseconds>(std::chrono::duration<double>(*seconds));
}

std::optional<uint64_t> Fields::seed(const char* name) const {
  const Json* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (value->is_number_unsigned()) return value->get<uint64_t>();
  if (const std::optional<int64_t> whole = whole_number(*value)) return static_cast<uint64_t>(*whole);
  reject_value(name, "a whole number of 64 bits", *value);
}

Fields Fields::object(const char* name, Names known) const {
  return {std::shared_ptr<const Json>(object_, &required(name)), name, known};
}

std::string Fields::text(const char* name) const {
  const Json& value = required(name);
  if (!value.is_string()) reject_value(name, "text", value);
  return value.get<std::string>();
}

std::vector<std::string> Fields::texts(const char* name, size_t least, size_t most) const {
  const Json& list = required(name);
  if (!list.is_array()) reject_value(name, "a list of texts", list);
  std::vector<std::string> items;
  for (const Json& item : list) {
    if (!item.is_string()) reject_value(fmt::format("{}[{}]", name, items.size()), "text", item);
    items.push_back(item.get<std::string>());
  }
  if (items.size() < least || items.size() > most) {
    reject(name, fmt::format("must have from {} to {} items, not {}", least, most, items.size()));
  }
  return items;
}

std::vector<std::string> Fields::text_or_texts(const char* name, size_t least, size_t most) const {
  return required(name).is_array() ? texts(name, least, most) : std::vector{text(name)};
}

void Fields::require_neutral(const char* name, std::string_view neutral) const {
  const Json* value = find(name);
  if (value != nullptr && *value != Json::parse(neutral)) {
    reject(name, fmt::format("is not supported; leave it out, or give {}", neutral));
  }
}

const Json* Fields::find(const char* name) const {
  const auto found = object_->find(name);
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

const Json& Fields::required(const char* name) const {
  const Json* value = find(name);
  if (value == nullptr) reject(name, "is required");
  return *value;
}

}  // namespace replisome::cli::http
