#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's name
class App;
}

namespace replisome::cli {

/// Declares one command's options, each with the variable that receives it. What a variable holds beforehand is its
/// default. This keeps CLI11, which is slow to compile, in one file, and its octal and wrapping numbers out.
class Flags {
 public:
  explicit Flags(CLI::App& command) : command_(command) {}

  /// The heading in --help of the options declared next.
  void group(std::string heading) { group_ = std::move(heading); }

  void toggle(const std::string& name, bool& value, const std::string& help);
  /// Giving it makes `value` false.
  void toggle_off(const std::string& name, bool& value, const std::string& help);
  void text(const std::string& name, const std::string& kind, std::string& value, const std::string& help);
  void text(const std::string& name, const std::string& kind, std::optional<std::string>& value,
            const std::string& help);
  /// May be given many times.
  void texts(const std::string& name, const std::string& kind, std::vector<std::string>& values,
             const std::string& help);
  void real(const std::string& name, double& value, const std::string& help);
  void real(const std::string& name, std::optional<double>& value, const std::string& help);
  /// Seconds, with a fraction if need be. The default is not shown if it is below `least`.
  void seconds(const std::string& name, std::chrono::milliseconds& value, const std::string& help,
               std::chrono::milliseconds least = std::chrono::milliseconds(1));
  /// A list such as 1,8.
  void integers(const std::string& name, std::vector<int>& values, const std::string& help, int least, int most);
  /// A number with a unit, such as 512MiB or 1.5GB.
  void bytes(const std::string& name, size_t& value, const std::string& help);

  /// For int, int64_t and uint64_t. The default is not shown if it is below `least`.
  template <class Integer>
  void integer(const std::string& name, Integer& value, const std::string& help,
               Integer least = std::numeric_limits<Integer>::min()) {
    add(name, "N", value >= least ? std::to_string(value) : "", help,
        [&value, least](const std::string& text) { value = parse_integer(text, least); });
  }
  template <class Integer>
  void integer(const std::string& name, std::optional<Integer>& value, const std::string& help,
               Integer least = std::numeric_limits<Integer>::min()) {
    add(name, "N", "", help, [&value, least](const std::string& text) { value = parse_integer(text, least); });
  }

  template <class Value>
  void choice(const std::string& name, Value& value, std::vector<std::pair<std::string, Value>> choices,
              const std::string& help, bool* was_given = nullptr) {
    std::vector<std::string> words;
    std::string shown;
    for (const auto& entry : choices) {
      words.push_back(entry.first);
      if (entry.second == value) shown = entry.first;
    }
    add_choice(name, words, shown, help, [&value, choices, was_given](size_t index) {
      value = choices[index].second;
      if (was_given != nullptr) *was_given = true;
    });
  }

  /// After parsing: whether the user gave this option.
  bool given(const std::string& name) const;
  /// After parsing: the options under a heading that the user gave.
  std::vector<std::string> given_in(const std::string& heading) const;

 private:
  /// `set` throws InputError with what it expected.
  void add(const std::string& name, const std::string& kind, const std::string& shown_default, const std::string& help,
           std::function<void(const std::string&)> set);
  void add_choice(const std::string& name, const std::vector<std::string>& words, const std::string& shown_default,
                  const std::string& help, std::function<void(size_t)> set);
  template <class Integer>
  static Integer parse_integer(const std::string& text, Integer least);

  CLI::App& command_;
  std::string group_ = "Options";
};

}  // namespace replisome::cli
