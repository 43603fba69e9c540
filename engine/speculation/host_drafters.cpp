#include "engine/speculation/host_drafters.h"

#include <utility>

namespace replisome::engine {

void NgramDrafter::draft(std::span<DraftRequest> requests) {
  for (DraftRequest& request : requests) {
    if (!request.decodes_here) continue;
    std::unique_ptr<NgramModel>& model = request.state->ngrams;
    if (!model) model = std::make_unique<NgramModel>(vocabulary_, bases_);
    model->learn(request.tokens, request.prompt_length);
    if (request.most > 0) request.draft = model->draft(request.tokens, request.sampling, request.most);
  }
}

void HeadDrafter::draft(std::span<DraftRequest> requests) {
  for (DraftRequest& request : requests) {
    request.draft.tokens = std::exchange(request.state->made, {});
    request.draft.cut_to(request.most);
  }
}

}  // namespace replisome::engine
