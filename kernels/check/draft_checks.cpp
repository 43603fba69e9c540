#include <fmt/core.h>

#include <stdexcept>

#include "kernels/check/attention_case.h"
#include "kernels/check/commit_case.h"
#include "kernels/check/draft_case.h"
#include "kernels/check/random.h"
#include "kernels/check/sampler_case.h"

namespace replisome::kernels::check {
namespace {

/// The back end must agree with the CPU within the tolerance, and with its own decoding exactly; but a GPU that is not
/// deterministic splits attention by the batch.
template <class Case>
Check check_like_decoding(std::string name, Case inputs, double tolerance) {
  const auto run = [inputs = std::move(inputs)](Backend& backend) {
    Results results = inputs(backend);
    const bool exact = std::is_same_v<Case, CommitCase> || backend.deterministic();
    if (exact && worst_error(results, inputs.by_decoding(backend)) != 0) {
      throw std::runtime_error("checking drafts gave other values than decoding them");
    }
    return results;
  };
  return {std::move(name), run, tolerance};
}

Check commit_check() {
  // The first sequence goes round the longest ring, and the second starts with rings that are nearly empty. A window
  // may be longer than the short ring, and than every span.
  const CommitCase inputs{.prompts = {120, 1, 6},
                          .steps = {{16, {{0, 13, 3}, {1, 1, 15}, {2, 9, 0}}},
                                    {2, {{2, 1, 1}, {1, 2, 0}}},
                                    {8, {{1, 1, 0}, {0, 3, 2}, {2, 2, 1}}}}};
  return check_like_decoding("Hyena's drafts and their commit", inputs, kHyenaOutputTolerance);
}

void add_draft_attention_checks(std::vector<Check>& checks, bool fp8_pages) {
  const char* const pages = fp8_pages ? ", FP8 pages" : "";
  for (const AttentionShape& shape : {AttentionShape{1, 1, 128}, AttentionShape{3, 1, 64, 48}}) {
    // Drafts that cross the edge of a segment and of a page, and none at all.
    const AttentionCase checking{
        .shape = shape, .sequences = {{253, {6}}, {1, {1}}, {62, {3}}}, .fp8_pages = fp8_pages, .window = 8};
    checks.push_back(check_like_decoding(fmt::format("attention's drafts, heads of {}{}", shape.head_size, pages),
                                         checking, kAttentionTolerance));
    for (const int window : {1, 4}) {
      const AttentionCase storing{.shape = shape,
                                  .sequences = {{62, {4, 1}}, {1, {1, 1}}, {5, {2, 1}}},
                                  .fp8_pages = fp8_pages,
                                  .window = window,
                                  .store_only = true};
      checks.push_back({fmt::format("storing keys and values{}, heads of {}{}", window > 1 ? " of drafts" : "",
                                    shape.head_size, pages),
                        storing, kAttentionTolerance});
    }
  }
}

/// Records every byte, so that no bit is lost in a float. Padding is left out, since the CPU has none.
template <class T>
std::vector<float> bytes_of_first(size_t count, const std::vector<T>& values) {
  const std::span bytes(reinterpret_cast<const uint8_t*>(values.data()), count * sizeof(T));
  return {bytes.begin(), bytes.end()};
}

Results accept_and_advance(Backend& backend) {
  constexpr int kWindow = 11;
  constexpr size_t kSequences = size_t{2} * kWindow;
  const SampledStep step = varied_sampled_step(backend, kWindow, 1);
  const std::vector<Span> kept = kept_spans(step, backend);
  std::vector<Sample> drafted(kept.size());
  for (size_t i = 1; i < drafted.size(); ++i) drafted[i].token = static_cast<int32_t>(100 + i);
  Results results{{"kept", bytes_of_first(kSequences, kept)}};
  for (const int pass : {0, 2}) {
    const HeadBatch batch = head_batch(step, kept, pass, drafted, backend);
    for (size_t i = kSequences; i < kept.size(); ++i) {
      if (kept[i].rows != 0 || batch.spans[i].rows != 0) throw std::runtime_error("padding was given rows");
    }
    results[fmt::format("spans {}", pass)] = bytes_of_first(kSequences, batch.spans);
    results[fmt::format("tokens {}", pass)] = bytes_of_first(kSequences, batch.tokens);
    results[fmt::format("last rows {}", pass)] = bytes_of_first(kSequences, batch.last_rows);
    results[fmt::format("sampling {}", pass)] = bytes_of_first(kSequences, batch.sampling);
  }
  return results;
}

Check relax_check(int vocabulary) {
  const auto run = [vocabulary](Backend& backend) {
    return results_of(relaxed_samples(varied_relax_case(vocabulary, 19, 1), backend));
  };
  return {fmt::format("relaxed acceptance, {} ids", vocabulary), run, kLogprobTolerance};
}

Results spread_some(Backend& backend) {
  constexpr int kRows = 3;
  constexpr int kCount = 300;
  constexpr int kInputStride = 304;
  constexpr int kOutputStride = 701;
  std::vector<int32_t> ids(kCount);
  for (int i = 0; i < kCount; ++i) ids[i] = (kOutputStride - 1 + i * 37) % kOutputStride;
  Arena arena(backend);
  const SpreadOp op{.input = arena.place(Random(1).normal(kRows * kInputStride)),
                    .ids = arena.place(ids),
                    .output = arena.place(Random(2).normal(kRows * kOutputStride)),
                    .rows = kRows,
                    .count = kCount,
                    .input_stride = kInputStride,
                    .output_stride = kOutputStride};
  backend.spread(op);
  return {{"output", arena.read(op.output, kRows * kOutputStride)}};
}

}  // namespace

std::vector<Check> draft_checks(bool with_fp8_pages) {
  std::vector<Check> checks{commit_check(),
                            {"accept and advance", accept_and_advance},
                            relax_check(512),
                            relax_check(4201),
                            {"spread", spread_some}};
  add_draft_attention_checks(checks, false);
  if (with_fp8_pages) add_draft_attention_checks(checks, true);
  return checks;
}

}  // namespace replisome::kernels::check
