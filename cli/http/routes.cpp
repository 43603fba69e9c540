#include "cli/http/routes.h"

#include <fmt/format.h>

#include <ctime>

#include "cli/io/text.h"
#include "cli/prompts/completion_format.h"

namespace replisome::cli::http {
namespace {

Reply list_models(Client& client, Exchange& exchange) {
  static const std::time_t kFirstListed = std::time(nullptr);
  const ModelDescription description = describe_served(client, exchange);
  std::vector<std::string> formats;
  for (const std::string& format : description.layer_formats) formats.push_back(json_string(format));
  return {fmt::format(R"({{"object":"list","data":[{{"id":{},"object":"model","created":{},"owned_by":"replisome",)"
                      R"("max_model_len":{},"fingerprint":{},"precision":{},"family":{},"token_per_base":{},)"
                      R"("layer_formats":[{}]{}}}]}})",
                      json_string(description.model.name), kFirstListed, description.context,
                      json_string(description.model.fingerprint), json_string(description.model.precision),
                      json_string(description.model.family), description.model.token_per_base, fmt::join(formats, ","),
                      description.drafter.empty() ? "" : R"(,"drafter":)" + json_string(description.drafter))};
}

}  // namespace

std::vector<Route> cluster_routes(const std::function<Client*()>& client) {
  const auto with_client = [&](Reply (*answer)(Client&, Exchange&)) {
    return [client, answer](Exchange& exchange) {
      Client* connected = client();
      if (connected == nullptr) throw HttpError(503, "the server is starting");
      return answer(*connected, exchange);
    };
  };
  return {{"POST", "/biology/arc/evo2/generate", with_client(nim_generate)},
          {"POST", "/biology/arc/evo2/forward", with_client(nim_forward)},
          {"POST", "/v1/score", with_client(score_sequences)},
          {"POST", "/v1/completions", with_client(complete)},
          {"GET", "/v1/models", with_client(list_models)}};
}

ModelDescription describe_served(Client& client, const Exchange& exchange) {
  return client.describe([&exchange] {
    exchange.check_wanted();
    exchange.time_left();
  });
}

std::string speculation_field(const std::optional<Speculation>& speculation) {
  return speculation ? R"(,"speculation":)" + speculation_json(*speculation) : "";
}

void check_model_name(const std::string& wanted, const Model& model) {
  if (wanted.empty() || wanted == model.name) return;
  throw HttpError(404, fmt::format("the model {} is not served here; {} is", excerpt(wanted), excerpt(model.name)),
                  "model");
}

void check_same_model(const Model& described, const Model& answering) {
  if (described.fingerprint == answering.fingerprint && described.precision == answering.precision) return;
  throw HttpError(503, fmt::format("the cluster has workers of two models, {} and {}, and the request met both",
                                   excerpt(described.name), excerpt(answering.name)));
}

}  // namespace replisome::cli::http
