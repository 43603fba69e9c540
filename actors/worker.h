#pragma once

#include <map>
#include <unordered_map>

#include "actors/role_logic.h"
#include "actors/uplinks.h"
#include "engine/engine.h"

namespace replisome::actors {

struct WorkerParts {
  engine::Engine& engine;
  wire::Network& coordinators;
  Post post;  // to this worker
  wire::Patience patience;
  std::string address;  // as advertised
};

/// What both kinds of worker do: stay registered, and keep the tasks that coordinators give them in step with the
/// engine's jobs.
class Worker : public RoleLogic {
 public:
  void handle(Input input) final;
  void tick() override;
  void stop() final;
  bool ready() const final { return uplinks_.registered(); }

 protected:
  struct Task {
    Ticket ticket = 0;
    wire::Peer coordinator;
    wire::RequestId request = 0;
    uint32_t attempt = 0;
    std::optional<engine::JobId> job;  // while the engine has it
  };

  Worker(wire::Role role, WorkerParts parts);

  virtual void take_order(const wire::Peer& from, wire::Message message) = 0;
  /// Any event but a failure.
  virtual void take_event(Task& task, engine::Event event) = 0;
  virtual void take_handoff_news(Input input) = 0;
  /// The task is over, and so is its transfer if it has one.
  virtual void end_transfer(Ticket ticket) = 0;

  /// Makes a task, in place of an earlier attempt's, and has `start` give it to the engine. What `start`
  /// throws fails the task.
  using Start = std::function<engine::JobId(Task&, engine::GenerateRequest, engine::OnEvent)>;
  void begin(const wire::Peer& coordinator, wire::RequestId id, uint32_t attempt, wire::Request request,
             const Start& start);
  Task* find(Ticket ticket);
  /// These two ignore a task that is over.
  void end(Ticket ticket);
  void fail(Ticket ticket, wire::Fault fault, const std::string& message);
  void fail(const TransferFailed& failure);

  void tell(const Task& task, wire::Message message);
  void count_handoff(uint64_t bytes);
  engine::Engine& engine() const { return parts_.engine; }

 private:
  using Key = std::pair<wire::Peer, wire::RequestId>;

  void take(wire::Received received);
  void take(EngineEvent event);
  std::vector<Ticket> tickets_of(const wire::Peer& coordinator) const;
  wire::Report report_for(const wire::Peer& coordinator);

  const WorkerParts parts_;
  wire::Worker self_;
  Uplinks uplinks_;
  std::unordered_map<Ticket, Task> tasks_;
  std::map<Key, Ticket> tickets_;
  /// It starts at random because a ticket is also a lease, and frames for an earlier process may reach this address.
  Ticket next_ticket_ = wire::random_id();
};

}  // namespace replisome::actors
