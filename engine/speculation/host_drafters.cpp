#include "engine/speculation/host_drafters.h"

#include <utility>

namespace replisome::engine {

void HeadDrafter::draft(std::span<DraftRequest> requests) {
  for (DraftRequest& request : requests) {
    request.draft.tokens = std::exchange(request.state->made, {});
    request.draft.cut_to(request.most);
  }
}

}  // namespace replisome::engine
