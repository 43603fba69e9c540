#include <array>
#include <cmath>
#include <utility>

#include "kernels/check/arena.h"
#include "kernels/check/random.h"
#include "kernels/check/sampler_case.h"

namespace replisome::kernels::check {
namespace sampler {
namespace {

constexpr std::array<Sampling, 11> kFilters = {{
    {.top_k = 4},
    {.temperature = 0.7F},
    {.top_p = 0.6F},
    {.temperature = 0},
    {.temperature = 3, .top_k = 37, .restricted = 1},
    {.min_p = 0.3F},
    {.temperature = 1.5F, .top_k = 9, .top_p = 0.5F},
    {.top_k = 1, .restricted = 1},
    {.temperature = 2, .min_p = 0.1F, .top_k = 300, .top_p = 0.3F, .restricted = 1},
    {.temperature = 50, .top_k = 2},
    {.temperature = 0.5F, .top_p = 0.05F, .restricted = 1},
}};

enum class Logits { kSpread, kTied, kCrowded, kNegative, kKinds };

float logit_of(Logits kind, Random& random) {
  const float spread = random.uniform(-3, 3) + random.uniform(-3, 3);
  if (kind == Logits::kTied) return std::trunc(spread / 5);  // mostly zeros, of both signs
  if (kind == Logits::kCrowded) return 20 + spread * 1e-5F;  // only the last bits differ
  return kind == Logits::kNegative ? spread - 30 : spread;
}

std::vector<float> padded_logits(const SamplerCase& inputs) {
  std::vector<float> logits;
  for (size_t row = 0; row < inputs.sampling.size(); ++row) {
    logits.insert(logits.end(), inputs.row(row).begin(), inputs.row(row).end());
    logits.insert(logits.end(), inputs.padding, NAN);
  }
  return logits;
}

}  // namespace
}  // namespace sampler

SamplerCase varied_sampler_case(int vocabulary, int rows, uint64_t seed) {
  constexpr int kRowsPerBadOne = 13;
  constexpr std::array<float, 3> kBadLogits = {NAN, -INFINITY, INFINITY};
  Random random(seed);
  SamplerCase made{.vocabulary = vocabulary, .padding = -vocabulary & 15};
  for (int id = 0; id < vocabulary; ++id) made.allowed.push_back(random.between(0, 2) == 0);
  made.allowed[random.between(0, vocabulary - 1)] = 1;
  for (int row = 0; row < rows; ++row) {
    Sampling& sampling = made.sampling.emplace_back(sampler::kFilters[row % sampler::kFilters.size()]);
    sampling.seed = random.generator()();
    sampling.position = random.between(0, 1 << 20);
    const auto kind = static_cast<sampler::Logits>(row % static_cast<int>(sampler::Logits::kKinds));
    for (int id = 0; id < vocabulary; ++id) made.logits.push_back(sampler::logit_of(kind, random));
    if (row % kRowsPerBadOne == kRowsPerBadOne - 1) {
      *(made.logits.end() - random.between(1, vocabulary)) = kBadLogits[row / kRowsPerBadOne % kBadLogits.size()];
    }
  }
  return made;
}

std::vector<Sample> samples_of(const SamplerCase& inputs, Backend& backend) {
  Arena arena(backend);
  const SampleOp op{.logits = arena.place(sampler::padded_logits(inputs)),
                    .sampling = arena.place(inputs.sampling),
                    .allowed = arena.place(inputs.allowed),
                    .output = arena.room<Sample>(inputs.sampling.size()),
                    .rows = static_cast<int>(inputs.sampling.size()),
                    .vocabulary = inputs.vocabulary,
                    .padding = inputs.padding};
  backend.sample(op);
  return arena.read(op.output, op.rows);
}

std::vector<Score> scores_of(const SamplerCase& inputs, int32_t target, const std::array<int32_t, 4>& bases,
                             Backend& backend) {
  Arena arena(backend);
  const ScoreOp op{.logits = arena.place(sampler::padded_logits(inputs)),
                   .targets = arena.place(std::vector(inputs.sampling.size(), target)),
                   .bases = {bases[0], bases[1], bases[2], bases[3]},
                   .output = arena.room<Score>(inputs.sampling.size()),
                   .rows = static_cast<int>(inputs.sampling.size()),
                   .vocabulary = inputs.vocabulary,
                   .padding = inputs.padding};
  backend.score(op);
  return arena.read(op.output, op.rows);
}

Results results_of(const std::vector<Sample>& samples) {
  Results results;
  for (const Sample& sample : samples) {
    // In two parts, so that neighbours differ by much in any vocabulary.
    results["tokens' low bytes"].push_back(static_cast<float>(sample.token & 0xff));
    results["tokens' high bytes"].push_back(static_cast<float>(sample.token >> 8));
    results["log-probabilities"].push_back(sample.logprob);
  }
  return results;
}

Check sampler_check(std::string name, SamplerCase inputs) {
  const auto run = [inputs = std::move(inputs)](Backend& backend) { return results_of(samples_of(inputs, backend)); };
  return {std::move(name), run, kLogprobTolerance};
}

std::vector<Check> sampler_checks() {
  return {sampler_check("sampler, 512 ids", varied_sampler_case(512, 44, 1)),
          sampler_check("sampler, 2,051 ids", varied_sampler_case(2051, 11, 2))};
}

}  // namespace replisome::kernels::check
