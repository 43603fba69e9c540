#include "kernels/check/start_up.h"

#include "kernels/check/check.h"
#include "kernels/check/linear_case.h"

namespace replisome::kernels::check {

std::vector<Outcome> run_checks(Backend& backend, const Features& features) {
  std::vector<Check> narrow;
  for (const WeightFormat format : features.formats) {
    if (format == WeightFormat::kBf16) continue;
    const std::vector<Check> checks = narrow_linear_checks(backend, format);
    narrow.insert(narrow.end(), checks.begin(), checks.end());
  }
  if (features.native_fp8 && backend.has_hopper_fp8()) narrow.push_back(native_fp8_check(backend));
  const std::vector<Check> drafts = features.drafts ? draft_checks(features.fp8_pages) : std::vector<Check>();
  const std::vector<Check> split = features.split ? split_checks(backend, features.formats) : std::vector<Check>();
  std::vector<Outcome> outcomes;
  for (const std::vector<Check>& checks :
       {gather_checks(), linear_checks(backend), hyena_checks(features.fft), attention_checks(features.fp8_pages),
        sampler_checks(), score_checks(), narrow, drafts, split}) {
    for (const Check& check : checks) {
      Outcome& outcome = outcomes.emplace_back(Outcome{.name = check.name, .tolerance = check.tolerance});
      try {
        outcome.error = error_of(check, backend);
      } catch (const std::exception& error) {
        outcome.fault = error.what();
        return outcomes;
      }
    }
  }
  return outcomes;
}

}  // namespace replisome::kernels::check
