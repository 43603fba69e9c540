#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>

namespace replisome::cli {

/// Tokens are timed as they reach the client. If that waits a time slice for a core, they arrive in a clump, and a
/// brief decode seems far faster than it was.
inline std::optional<std::string> doubt_about_decode(int sequences, double seconds) {
  constexpr double kLeastSeconds = 0.02;
  if (seconds >= kLeastSeconds) return std::nullopt;
  return fmt::format(
      "the decode of {} sequence{} was timed over {:.1f} ms, which is too brief to trust; raise --decode-tokens",
      sequences, sequences == 1 ? "" : "s", 1000 * seconds);
}

}  // namespace replisome::cli
