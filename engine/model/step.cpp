#include "engine/model/step.h"

#include <algorithm>
#include <array>

namespace replisome::engine {

void Step::add(const SequenceState& state, int position, std::span<const Token> next, int needed_blocks) {
  const int rows = static_cast<int>(next.size());
  spans.push_back({.first_row = static_cast<int32_t>(tokens.size()),
                   .rows = rows,
                   .position = position,
                   .slot = *state.slot,
                   .first_page = static_cast<int32_t>(pages.size())});
  tokens.insert(tokens.end(), next.begin(), next.end());
  const int end = position + rows + std::max(head_passes - 1, 0);
  for (int page = 0; page < pages_for(end); ++page) pages.push_back(*state.pages.at(page));
  blocks = std::max(blocks, needed_blocks);
}

void Step::sample(int row, const kernels::Sampling& how) {
  sampled_rows.push_back(row);
  sampling.push_back(how);
}

void Step::score(int row, Token target) {
  scored_rows.push_back(row);
  targets.push_back(target);
}

void Step::check(const SequenceState& state, int position, Token last, std::span<const Token> draft,
                 kernels::Sampling how) {
  std::array<Token, kernels::kWidestWindow> rows{last};
  std::copy(draft.begin(), draft.end(), rows.begin() + 1);
  add(state, position, std::span(rows).first(draft.size() + 1));
  window = std::max({window, spans.back().rows, 2});
  drafts.insert(drafts.end(), draft.begin(), draft.end());
  drafts.push_back(kernels::kNoToken);
  for (int row = spans.back().first_row; row < std::ssize(tokens); ++row, ++how.position) sample(row, how);
}

void Step::pad(int sequences) {
  blocks = kAllBlocks;
  window = padded_window(window);
  for (int row = static_cast<int>(tokens.size()); row < sequences * window; ++row) {
    if (std::ssize(spans) < sequences) spans.push_back({.first_row = row});
    tokens.push_back(0);
    sample(row, {.temperature = 0});
  }
  if (window > 1) drafts.resize(tokens.size(), kernels::kNoToken);
  next_tokens.resize(tokens.size());
}

void Step::clear() {
  const auto empty = [](auto&... lists) { (lists.clear(), ...); };  // they keep their memory
  empty(tokens, spans, pages, sampled_rows, sampling, scored_rows, targets, layers, drafts, next_tokens, copies_before,
        copies_after);
  blocks = head_passes = 0;
  window = 1;
  returns_logits = copied_before = false;
}

}  // namespace replisome::engine
