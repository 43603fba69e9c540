#pragma once

#include "engine/speculation/drafter.h"

namespace replisome::engine {

class NgramDrafter final : public Drafter {
 public:
  NgramDrafter(int vocabulary, const std::array<Token, 4>& bases) : vocabulary_(vocabulary), bases_(bases) {}
  void draft(std::span<DraftRequest> requests) override;

 private:
  int vocabulary_;
  std::array<Token, 4> bases_;
};

/// Hands on what a DraftHead made inside the step before.
class HeadDrafter final : public Drafter {
 public:
  void draft(std::span<DraftRequest> requests) override;
};

}  // namespace replisome::engine
