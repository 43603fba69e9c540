#pragma once

#include <chrono>
#include <string>

#include "actors/log.h"
#include "actors/node.h"
#include "cli/http/server.h"
#include "cli/options/flags.h"
#include "cli/options/model_options.h"

namespace replisome::cli {

/// The options of `serve`.
class ServeOptions {
 public:
  void declare(Flags& flags);
  /// After parsing: checks the options, reads the key files and completes the members. Throws InputError.
  void settle(const Flags& flags);

  const char* role_name() const;
  bool is_worker() const { return node.role == actors::Role::kPrefill || node.role == actors::Role::kDecode; }

  actors::NodeOptions node;
  ModelOptions model;
  http::ServerOptions http;
  std::chrono::milliseconds drain_timeout{25000};
  actors::LogFormat log_format = actors::LogFormat::kText;
  actors::LogLevel log_level = actors::LogLevel::kInfo;

 private:
  void check_role(const Flags& flags) const;
  void settle_addresses();
  void read_keys();

  std::string http_address_;
  std::string key_file_;
  std::string api_key_file_;
  int max_requests_ = static_cast<int>(node.max_requests);
  bool insecure_ = false;
};

}  // namespace replisome::cli
