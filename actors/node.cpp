#include "actors/node.h"

#include <list>
#include <stdexcept>

#include "actors/coordinator.h"
#include "actors/decode_worker.h"
#include "actors/handoff/sockets.h"
#include "actors/node_plan.h"
#include "actors/prefill_worker.h"
#include "actors/resolver.h"
#include "actors/runtime.h"

namespace replisome::actors {
namespace {

wire::Switchboard::OnEvent posting_to(const Post& post) {
  return [post](wire::NetworkEvent event) { post(std::move(event)); };
}

/// A client or worker that was given a worker's address learns so at once.
void turn_away(wire::Network& network, const wire::Received& stranger, const std::string& role) {
  network.send(stranger.from, wire::Refused{"it is a " + role + " worker, not a coordinator"});
}

}  // namespace

/// The order of the members matters: each is destroyed before those that it uses. Frames point into the engine's cache
/// until the handoff context is gone.
struct Node::Parts {
  const std::shared_ptr<engine::Engine> engine;
  const NodePlan plan;
  const wire::Context context = wire::make_context();
  wire::Context handoff_context;
  std::list<wire::Switchboard> switchboards;
  Runtime runtime{plan.patience.heartbeat};
  std::optional<Resolver> resolver;
  std::string address;

  Parts(const NodeOptions& options, std::shared_ptr<engine::Engine> shared_engine)
      : engine(std::move(shared_engine)), plan(NodePlan::from(options)) {
    if ((engine == nullptr) != (options.role == Role::kCoordinator)) {
      throw std::invalid_argument("a coordinator takes no engine, and every other role needs one");
    }
    if (engine) handoff_context = make_handoff_context();
    if (options.role == Role::kPrefill || options.role == Role::kDecode) {
      wire::Switchboard& handoff = open_handoff(plan.listen);
      address = handoff.address().text();
      const Post post = options.role == Role::kPrefill ? start_prefill(handoff) : start_decode(handoff);
      resolver.emplace(plan.coordinators, 5 * plan.patience.heartbeat, post);
      return;
    }
    const wire::Address bound = start_coordinator({options.max_requests, options.max_prompt_bytes_held});
    address = bound.text();
    if (options.role == Role::kAll) {
      // Beside a coordinator that others can reach, the workers are reachable too, so more can join them.
      const auto beside = [&](const char* name) {
        return bound.in_process ? wire::Address{name, 0, true} : wire::Address{bound.host, 0};
      };
      wire::Address own = bound;
      if (own.is_wildcard()) own.host = "127.0.0.1";
      start_prefill(open_handoff(beside("prefill")))(CoordinatorsFound{{own}});
      start_decode(open_handoff(beside("decode")))(CoordinatorsFound{{own}});
    }
  }

  wire::Address start_coordinator(CoordinatorLimits limits) {
    wire::Switchboard& network = switchboards.emplace_back(context, wire::SwitchboardOptions{.listen = plan.listen});
    network.start(posting_to(
        runtime.spawn([&](const Post&) { return std::make_unique<Coordinator>(network, plan.patience, limits); })));
    return network.address();
  }

  wire::Switchboard& open_handoff(const wire::Address& listen) {
    return switchboards.emplace_back(handoff_context, handoff_socket_options(listen));
  }

  template <class MakeWorker>
  Post start_worker(const wire::Switchboard& handoff, const MakeWorker& make_worker) {
    wire::Switchboard& network = switchboards.emplace_back(context, wire::SwitchboardOptions{});
    Post post = runtime.spawn([&](const Post& own) {
      return make_worker(WorkerParts{*engine, network, own, plan.patience, plan.advertised(handoff.address()).text()});
    });
    network.start(posting_to(post));
    return post;
  }

  Post start_prefill(wire::Switchboard& handoff) {
    Post post = start_worker(handoff,
                             [&](const WorkerParts& parts) { return std::make_unique<PrefillWorker>(parts, handoff); });
    handoff.start([&handoff, post](wire::NetworkEvent event) {
      const auto* received = std::get_if<wire::Received>(&event);
      if (received != nullptr && received->from.line == 0) {
        turn_away(handoff, *received, "prefill");
      } else {
        post(HandoffEvent{std::move(event)});
      }
    });
    return post;
  }

  Post start_decode(wire::Switchboard& handoff) {
    if (!handoff.address().in_process) keep_freed_frames();
    std::shared_ptr<StateReceiver> receiver;
    Post post = start_worker(handoff, [&](const WorkerParts& parts) {
      receiver = std::make_shared<StateReceiver>(plan.patience, parts.post);
      return std::make_unique<DecodeWorker>(parts, receiver, plan.local_prefill_max);
    });
    handoff.start([&handoff, receiver](const wire::NetworkEvent& event) {
      const auto* received = std::get_if<wire::Received>(&event);
      if (received != nullptr && !receiver->receive(received->message)) turn_away(handoff, *received, "decode");
    });
    return post;
  }
};

Node::Node(const NodeOptions& options, std::shared_ptr<engine::Engine> engine)
    : parts_(std::make_unique<Parts>(options, std::move(engine))) {}
Node::~Node() = default;

const std::string& Node::address() const { return parts_->address; }
std::shared_ptr<void> Node::context() const { return parts_->context; }
bool Node::ready() const { return wait_until_ready(std::chrono::milliseconds(0)); }

bool Node::wait_until_ready(std::chrono::milliseconds timeout) const {
  return parts_->runtime.wait_until_ready(timeout) && (!parts_->engine || parts_->engine->load().healthy);
}

}  // namespace replisome::actors
