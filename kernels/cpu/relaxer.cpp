#include "kernels/cpu/relaxer.h"

#include <cmath>

#include "kernels/cpu/logit_row.h"

namespace replisome::kernels::cpu {
namespace {

/// How many ids come before this one. Ties go to the lower id.
int64_t rank_of(std::span<const float> logits, int32_t id) {
  const float own = logits[id];
  return std::ranges::count_if(logits.first(id), [own](float logit) { return logit >= own; }) +
         std::ranges::count_if(logits.subspan(id), [own](float logit) { return logit > own; });
}

}  // namespace

void run_relax(Workers& workers, const RelaxOp& op) {
  const auto relax_row = [&](const LogitRow& row, int index, int /*thread*/) {
    const int32_t draft = op.drafts[index];
    Sample& sample = op.samples[index];
    if (draft == kNoToken || sample.token == kNoToken || sample.token == draft) return;
    const double logprob = row.log_probability(draft);
    if (row.greatest_probability() - std::exp(logprob) <= op.delta && rank_of(row.logits(), draft) < op.top_k) {
      sample = {draft, static_cast<float>(logprob)};
    }
  };
  for_each_logit_row(workers, {op.logits, op.rows, op.vocabulary, op.padding}, std::cref(relax_row));
}

}  // namespace replisome::kernels::cpu
