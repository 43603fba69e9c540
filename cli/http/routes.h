#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/http/exchange.h"
#include "replisome/client.h"

namespace replisome::cli::http {

/// A coordinator's routes. `client` gives null while the process starts.
std::vector<Route> cluster_routes(const std::function<Client*()>& client);

Reply nim_generate(Client& client, Exchange& exchange);
Reply nim_forward(Client& client, Exchange& exchange);
Reply score_sequences(Client& client, Exchange& exchange);
Reply complete(Client& client, Exchange& exchange);

/// Waits for the model that the request's parts are then pinned to. Throws as Exchange::check_wanted() does, or 504.
ModelDescription describe_served(Client& client, const Exchange& exchange);

/// With its leading comma; empty if nothing drafted.
std::string speculation_field(const std::optional<Speculation>& speculation);

/// Throws 404 unless `wanted` is empty or the model's name.
void check_model_name(const std::string& wanted, const Model& model);
/// Throws 503 unless both are one model. A cluster holds two while it changes over.
void check_same_model(const Model& described, const Model& answering);

}  // namespace replisome::cli::http
