#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace replisome::cli {

/// With its newline. Bytes that are not UTF-8 become U+FFFD.
inline std::string json_line(const nlohmann::ordered_json& json) {
  return json.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + '\n';
}

}  // namespace replisome::cli
