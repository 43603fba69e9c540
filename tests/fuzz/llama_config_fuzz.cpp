// A Llama's config, or a head's, is refused, or gives a shape that the kernels can take and that a saved model keeps.
#include <cmath>

#include "engine/checkpoint/head_config.h"
#include "engine/checkpoint/llama_config_file.h"
#include "tests/engine/checkpoint/support.h"
#include "tests/fuzz/target.h"

namespace replisome::fuzz {

using namespace engine;

std::vector<std::string> seeds() {
  return {test::contents_of(test::kFixtures / "llama-bpe/config.json"),
          test::contents_of(test::kFixtures / "llama-dna/config.json"),
          test::contents_of(test::kFixtures / "heads/evo2-eagle3/config.json"),
          test::contents_of(test::kFixtures / "heads/llama-eagle3/config.json")};
}

void take(std::string_view input) {
  std::optional<HeadConfig> head;
  may_refuse([&] { head = parse_head_config(JsonObject::parse(input)); });
  if (head) {
    require(head->layer.blocks == 1, "a head has one layer");
    require(head->draft_vocabulary > 0 && head->draft_vocabulary <= head->layer.vocabulary,
            "it drafts the target's ids");
  }

  std::optional<LlamaConfig> config;
  may_refuse([&] { config = parse_llama_config(JsonObject::parse(input)); });
  if (!config) return;
  require(config->width > 0 && config->width % 16 == 0, "the width is whole tiles");
  require(config->kv_heads > 0 && config->heads % config->kv_heads == 0, "the queries form whole groups");
  require(config->head_size <= 128 && 2 * std::ssize(config->frequencies) == config->head_size,
          "each pair of a head has a frequency");
  for (const float frequency : config->frequencies)
    require(std::isfinite(frequency) && frequency > 0, "a frequency is positive");

  LlamaConfig saved = parse_llama_config(JsonObject::parse(config_text(*config)));
  saved.frequencies = config->frequencies;
  require(saved == *config, "a config survives being saved");
}

}  // namespace replisome::fuzz
