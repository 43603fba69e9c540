#include "cli/options/sampling_options.h"

#include <random>

#include "cli/prompts/generate_plan.h"
#include "engine/prepare.h"

namespace replisome::cli {

void declare_sampling(Flags& flags, GenerateRequest& request) {
  flags.real("--temperature", request.temperature, "Up to 0.01 is greedy");
  flags.integer("--top-k", request.top_k, "Keep the k likeliest tokens; 0 is off (default: 4 for Evo 2, else 0)");
  flags.real("--top-p", request.top_p, "Keep the likeliest tokens that add up to p; 0 and 1 are off");
  flags.real("--min-p", request.min_p, "Drop tokens below this share of the likeliest; 0 is off");
  flags.toggle("--ignore-eos", request.ignore_eos, "Go on past the end-of-document token");
  flags.toggle("--dna-only", request.dna_only, "Sample only A, C, G and T");
}

void check_sampling(const GenerateRequest& request) {
  engine::check_parameters({.max_new_tokens = request.max_new_tokens,
                            .temperature = request.temperature,
                            .top_k = request.top_k,
                            .top_p = request.top_p,
                            .min_p = request.min_p,
                            .stop = request.stop});
}

uint64_t draw_seed() {
  std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>(0, kChosenSeedLimit - 1)(entropy);
}

}  // namespace replisome::cli
