#include "cli/http/server.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>

#include "actors/log.h"
#include "cli/http/listener.h"
#include "cli/io/text.h"

namespace replisome::cli::http {
namespace {

using httplib::Request;
using httplib::Response;
using Handled = httplib::Server::HandlerResponse;

/// Beyond the admitted requests': for probes, refusals and idle clients.
constexpr int kSpareConnections = 1024;

constexpr std::string_view kLivePath = "/v1/health/live";
constexpr std::string_view kReadyPath = "/v1/health/ready";
constexpr std::array<std::string_view, 3> kOpenPaths{kLivePath, kReadyPath, "/metrics"};

/// Raises the limit on descriptors as far as it goes, since it is usually 1,024. Half are left to the cluster's links.
int64_t descriptors_for_connections() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (const rlimit raised{limit.rlim_max, limit.rlim_max}; setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  return static_cast<int64_t>(limit.rlim_cur / 2);
}

void put_error(Response& response, const HttpError& error) {
  response.status = error.status;
  response.set_content(error.json(), "application/json");
  if (error.status == 429 || error.status == 503) response.set_header("Retry-After", "1");
  if (error.status == 401) response.set_header("WWW-Authenticate", "Bearer");
  if (error.status == 504) response.set_header("X-Should-Retry", "false");  // or OpenAI's clients would, twice
}

void read_body(const Request& request, const httplib::ContentReader& reader, Exchange& exchange) {
  Exchange::check_body_size(request.get_header_value<uint64_t>("Content-Length"));
  if (Listener::turn().awaits_continue) {
    httplib::Stream& client = Listener::turn().connection;
    client.write("HTTP/1.1 100 Continue\r\n\r\n");
  }
  const bool whole = reader([&](const char* bytes, size_t size) {
    exchange.add_to_body({bytes, size});
    return true;
  });
  if (!whole) throw HttpError(400, "the body is cut short, or wrongly encoded");
  Listener::turn().reusable = true;
}

void put_stream(const Request& request, Response& response, Reply reply, std::shared_ptr<Exchange> exchange) {
  const auto provide = [exchange = std::move(exchange), stream = std::move(reply.stream)](size_t,
                                                                                          httplib::DataSink& sink) {
    try {
      stream([&](std::string_view bytes) {
        // To the library, an empty write is the end.
        if (!bytes.empty() && !sink.write(bytes.data(), bytes.size())) throw HttpError(499, "the client has gone");
      });
    } catch (const HttpError&) {
      return false;
    }
    sink.done();
    return true;
  };
  response.set_header("Cache-Control", "no-cache");
  response.set_header("X-Accel-Buffering", "no");  // or nginx holds tokens back
  if (request.version == "HTTP/1.0") {             // it has no chunks, and is what nginx speaks by default
    Listener::turn().reusable = false;
    response.set_content_provider(reply.content_type, provide);
  } else {
    response.set_chunked_content_provider(reply.content_type, provide);
  }
}

/// `reader` is null for a GET.
void run_route(const Route& route, Load& load, const Request& request, Response& response,
               const httplib::ContentReader* reader) {
  try {
    Listener::Turn& turn = Listener::turn();
    auto exchange = std::make_shared<Exchange>(load, turn.record, [&turn] { turn.connection.check_wanted(); });
    turn.connection.set_admitted(true);
    if (reader != nullptr) read_body(request, *reader, *exchange);
    Reply reply = route.answer(*exchange);
    response.status = 200;
    if (reply.stream) return put_stream(request, response, std::move(reply), std::move(exchange));
    response.set_header("Content-Type", reply.content_type);
    response.body = std::move(reply.body);
    response.content_provider_resource_releaser_ = [exchange](bool) {};  // it counts until it has been sent
  } catch (const std::exception&) {
    Listener::turn().connection.set_admitted(false);
    put_error(response, HttpError::current());
  }
}

void answer_probe(const ServerOptions& options, std::string_view path, Response& response) {
  response.status = 200;
  if (path != kLivePath && path != kReadyPath) {
    const Reply metrics = options.metrics();
    return response.set_content(metrics.body, metrics.content_type);
  }
  const bool holds = path == kLivePath ? options.live() : options.ready();
  if (!holds) response.status = 503;
  response.set_content(fmt::format(R"({{"status":"{}{}"}})", holds ? "" : "not ", path == kLivePath ? "live" : "ready"),
                       "application/json");
}

[[noreturn]] void reject_path(const ServerOptions& options, std::string_view path) {
  std::vector<std::string_view> paths(kOpenPaths.begin(), kOpenPaths.end());
  for (const Route& known : options.routes) paths.emplace_back(known.path);
  throw HttpError(404, fmt::format("there is no route {}; this process has {}", excerpt(path), fmt::join(paths, ", ")));
}

/// Answers all but a POST to a route, before the library would read a body that nobody wants. Throws HttpError.
Handled route_by_head(const ServerOptions& options, Load& load, const Request& request, Response& response) {
  const auto open = std::find(kOpenPaths.begin(), kOpenPaths.end(), request.path);
  const auto route = std::find_if(options.routes.begin(), options.routes.end(),
                                  [&](const Route& candidate) { return candidate.path == request.path; });
  RequestRecord& record = Listener::turn().record;
  record.is_probe = open != kOpenPaths.end();
  if (record.is_probe) {
    record.route = *open;
  } else {
    if (route != options.routes.end()) record.route = route->path;
    if (options.api_keys) options.api_keys->check(request.get_header_value("Authorization"));
    if (route == options.routes.end()) reject_path(options, request.path);
  }

  const std::string method = record.is_probe ? "GET" : route->method;
  if (method != (request.method == "HEAD" ? "GET" : request.method)) {
    response.set_header("Allow", method);
    throw HttpError(405, fmt::format("{} takes {}", request.path, method));
  }
  if (method == "POST") return Handled::Unhandled;
  if (record.is_probe) {
    answer_probe(options, record.route, response);
  } else {
    run_route(*route, load, request, response, nullptr);
  }
  return Handled::Handled;
}

}  // namespace

Server::Server(ServerOptions options) : options_(std::move(options)) {
  const int64_t connections =
      std::min(int64_t{options_.most_requests} + kSpareConnections, descriptors_for_connections());
  const int64_t spare = std::min<int64_t>(kSpareConnections, connections / 4);
  load_.most_requests = static_cast<int>(std::min<int64_t>(options_.most_requests, connections - spare));
  if (load_.most_requests < options_.most_requests && !options_.routes.empty()) {
    actors::log_event(actors::LogLevel::kWarning, "the limit on open files lowers --max-http-requests",
                      {{"to", load_.most_requests}});
  }

  listener_ = std::make_unique<Listener>(connections, options_.client_timeout, options_.on_response);
  listener_->set_pre_routing_handler([this](const Request& request, Response& response) {
    try {
      return route_by_head(options_, load_, request, response);
    } catch (const std::exception&) {
      put_error(response, HttpError::current());
      return Handled::Handled;
    }
  });
  for (const Route& route : options_.routes) {
    if (route.method != "POST") continue;
    listener_->Post(route.path,
                    [this, &route](const Request& request, Response& response, const httplib::ContentReader& reader) {
                      run_route(route, load_, request, response, &reader);
                    });
  }
  listener_->set_error_handler(httplib::Server::HandlerWithResponse([](const Request&, Response& response) {
    if (!response.body.empty()) return Handled::Unhandled;
    put_error(response, {response.status, "the request is not valid HTTP, or its headers are too long"});
    return Handled::Handled;
  }));
  address_ = listener_->start(options_.address);
}

Server::~Server() = default;

void Server::shed_connections() { listener_->shed_connections(); }

}  // namespace replisome::cli::http
