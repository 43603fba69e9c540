#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "cli/http/fields.h"
#include "cli/http/npz.h"
#include "cli/http/routes.h"
#include "cli/http/sequence_checks.h"
#include "cli/io/text.h"

namespace replisome::cli::http {
namespace {

constexpr size_t kMostOutputLayers = 100;

/// The name with N for its block, and that block's number.
std::pair<std::string, std::string> split_off_block(std::string name) {
  if (!name.starts_with("blocks.")) return {name, ""};
  const size_t start = name.find('.') + 1;
  const std::string block = name.substr(start, name.find('.', start) - start);
  return {name.replace(start, block.size(), "N"), block};
}

/// NIM 2's name for a layer of the reference; empty if it has none.
std::string nim2_name(const std::string& layer) {
  static const std::map<std::string, std::string> kNames = {
      {"embedding_layer", "embedding"},
      {"blocks.N", "decoder.layers.N"},
      {"blocks.N.mlp", "decoder.layers.N.mlp"},
      {"blocks.N.mlp.l3", "decoder.layers.N.mlp.linear_fc2"},
      {"blocks.N.inner_mha_cls", "decoder.layers.N.self_attention"},
      {"norm", "decoder.final_norm"},
      {"unembed", "output_layer"}};
  const auto [pattern, block] = split_off_block(layer);
  const auto found = kNames.find(pattern);
  if (found == kNames.end()) return {};
  std::string name = found->second;
  return block.empty() ? name : name.replace(name.find('N'), 1, block);
}

/// Such as "blocks.N.inner_mha_cls or decoder.layers.N.self_attention (N: 3 10)".
std::string valid_layers(const std::vector<Layer>& layers) {
  std::map<std::string, std::vector<std::string>> blocks_of;
  for (const Layer& layer : layers) {
    const auto [pattern, block] = split_off_block(layer.name);
    blocks_of[pattern].push_back(block);
  }
  const std::vector<std::string> all = blocks_of["blocks.N"];
  std::vector<std::string> entries;
  for (const auto& [pattern, blocks] : blocks_of) {
    std::string& entry = entries.emplace_back(pattern);
    if (const std::string other = nim2_name(pattern); !other.empty()) entry += " or " + other;
    if (blocks != all && !blocks.front().empty()) entry += fmt::format(" (N: {})", fmt::join(blocks, " "));
  }
  return fmt::format("{}, with N below {}", fmt::join(entries, ", "), all.size());
}

struct Output {
  std::string name;
  const Layer* layer = nullptr;
};

std::vector<Output> find_outputs(const std::vector<std::string>& names, const std::vector<Layer>& layers) {
  std::vector<Output> outputs;
  for (auto name = names.begin(); name != names.end(); ++name) {
    if (std::find(names.begin(), name, *name) != name) continue;
    const auto layer = std::find_if(layers.begin(), layers.end(), [&](const Layer& candidate) {
      return candidate.name == *name || nim2_name(candidate.name) == *name;
    });
    if (name->empty() || layer == layers.end()) {
      reject("output_layers",
             fmt::format("has {}, which this model lacks; it has {}", excerpt(*name), valid_layers(layers)));
    }
    outputs.push_back({*name, &*layer});
  }
  return outputs;
}

}  // namespace

Reply nim_forward(Client& client, Exchange& exchange) {
  const Fields fields(exchange.body(), {"sequence", "output_layers", "keep_case", "timeout"});
  exchange.set_timeout(fields.duration("timeout"));
  ReadRequest request{
      .sequence = fields.text("sequence"), .keep_case = fields.flag("keep_case"), .pooling = Pooling::kNone};
  const std::vector<std::string> names = fields.texts("output_layers", 1, kMostOutputLayers);

  const ModelDescription model = describe_served(client, exchange);
  require_token_per_base("sequence", model.model);  // the arrays' shapes and the answer's size come from its length
  check_sequence("sequence", request.sequence, model.model);
  check_fits("sequence", request.sequence, 0, model);
  const int64_t length = std::ssize(request.sequence);
  const std::vector<Output> outputs = find_outputs(names, model.layers);
  double bytes = 0;
  for (const Output& output : outputs) bytes += static_cast<double>(sizeof(float)) * length * output.layer->width;
  exchange.expect_answer(bytes, "output_layers");

  std::vector<NpyArray> arrays;
  for (const auto& [name, layer] : outputs) {
    const bool batch_first = name == layer->name;
    arrays.push_back({name + ".output", {batch_first ? 1 : length, batch_first ? length : 1, layer->width}});
    // One layer may be asked for by both its names.
    if (std::count(request.layers.begin(), request.layers.end(), layer->name) == 0)
      request.layers.push_back(layer->name);
  }

  request.terms = exchange.next_terms(model.model);
  Reading reading = client.read(request);
  while (true) {
    exchange.wait_for(reading);
    const std::optional<LayerRows> rows = reading.next_rows();
    if (!rows) break;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].layer->name == request.layers.at(rows->layer)) arrays[i].append(rows->values);
    }
  }
  check_same_model(model.model, reading.result().model);

  return {.stream = [npz = Npz(arrays), elapsed_ms = exchange.elapsed_ms()](const Reply::Write& write) {
    write(R"({"data":")");
    npz.write_base64(write);
    write(fmt::format(R"(","elapsed_ms":{}}})", elapsed_ms));
  }};
}

}  // namespace replisome::cli::http
