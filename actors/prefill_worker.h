#pragma once

#include "actors/handoff/state_sender.h"
#include "actors/worker.h"

namespace replisome::actors {

/// Reads prompts, and sends their state to a decode worker as the engine makes it. A task lasts until the coordinator
/// cancels it, which it also does once the state has arrived.
class PrefillWorker final : public Worker {
 public:
  PrefillWorker(const WorkerParts& parts, wire::Network& decode_workers);

  void tick() override;

 private:
  void take_order(const wire::Peer& from, wire::Message message) override;
  void take_event(Task& task, engine::Event event) override;
  void take_handoff_news(Input input) override;
  void end_transfer(Ticket ticket) override { sender_.forget(ticket); }

  StateSender sender_;
};

}  // namespace replisome::actors
