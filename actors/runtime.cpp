#include "actors/runtime.h"

#include <spdlog/spdlog.h>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/scoped_actor.hpp>
#include <caf/send.hpp>
#include <condition_variable>
#include <mutex>
#include <utility>

// Inputs never leave the process, so CAF needs no way to serialize them.
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(replisome::actors::Input)

namespace replisome::actors {
namespace {

using TickAtom = caf::atom_constant<caf::atom("tick")>;
using StopAtom = caf::atom_constant<caf::atom("stop")>;

/// Counts the actors that are not ready.
class Readiness {
 public:
  void add_unready(int count) {
    const std::lock_guard lock(mutex_);
    unready_ += count;
    changed_.notify_all();
  }

  bool wait(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, timeout, [&] { return unready_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int unready_ = 0;
};

class RoleActor : public caf::event_based_actor {
 public:
  RoleActor(caf::actor_config& config, RoleLogic* logic, Readiness* readiness, std::chrono::milliseconds heartbeat)
      : caf::event_based_actor(config), logic_(*logic), readiness_(*readiness), heartbeat_(heartbeat) {
    // Logic that has thrown cannot be trusted to go on. Its requests get an error, and the node is no longer ready.
    set_exception_handler([this](std::exception_ptr& thrown) -> caf::error {
      try {
        std::rethrow_exception(thrown);
      } catch (const std::exception& error) {
        spdlog::critical("a role has stopped on an internal error: {}", error.what());
      }
      leave();
      return caf::exit_reason::unhandled_exception;
    });
  }

  caf::behavior make_behavior() override {
    delayed_send(this, heartbeat_, TickAtom::value);
    return {
        [this](Input& input) {
          logic_.handle(std::move(input));
          publish(logic_.ready());
        },
        [this](TickAtom) {
          logic_.tick();
          publish(logic_.ready());
          delayed_send(this, heartbeat_, TickAtom::value);
        },
        [this](StopAtom) {
          leave();
          quit();
        },
    };
  }

 private:
  void leave() {
    publish(false);
    logic_.stop();
  }

  void publish(bool ready) {
    if (std::exchange(ready_, ready) != ready) readiness_.add_unready(ready ? -1 : 1);
  }

  RoleLogic& logic_;
  Readiness& readiness_;
  const std::chrono::milliseconds heartbeat_;
  bool ready_ = false;
};

/// An engine keeps its callbacks for as long as it likes, and a CAF handle must not outlive its system.
class Letterbox {
 public:
  void post(Input input) {
    const std::lock_guard lock(mutex_);
    if (actor_) caf::anon_send(actor_, std::move(input));
  }

  caf::actor exchange(caf::actor actor) {
    const std::lock_guard lock(mutex_);
    return std::exchange(actor_, std::move(actor));
  }

 private:
  std::mutex mutex_;
  caf::actor actor_;
};

struct SleepingScheduler : caf::actor_system_config {
  SleepingScheduler() {
    // CAF's default, work stealing, polls for work and so takes time from the kernels.
    set("scheduler.policy", caf::atom("sharing"));
    set("scheduler.max-threads", 2);
  }
};

}  // namespace

struct Runtime::System {
  struct Member {
    std::unique_ptr<RoleLogic> logic;
    std::shared_ptr<Letterbox> letterbox;
  };

  explicit System(std::chrono::milliseconds interval) : heartbeat(interval) {}

  const std::chrono::milliseconds heartbeat;
  Readiness readiness;
  std::vector<Member> members;
  SleepingScheduler config;
  caf::actor_system actors{config};
};

Runtime::Runtime(std::chrono::milliseconds heartbeat) : system_(std::make_unique<System>(heartbeat)) {}
Runtime::~Runtime() { stop(); }

Post Runtime::spawn(const MakeLogic& make_logic) {
  const auto letterbox = std::make_shared<Letterbox>();
  Post post = [letterbox](Input input) { letterbox->post(std::move(input)); };
  system_->members.push_back({make_logic(post), letterbox});
  system_->readiness.add_unready(1);
  letterbox->exchange(
      system_->actors.spawn<RoleActor>(system_->members.back().logic.get(), &system_->readiness, system_->heartbeat));
  return post;
}

void Runtime::stop() {
  const caf::scoped_actor self(system_->actors);
  std::vector<caf::actor> actors;  // all are cut off first, so that none takes another's leave for a fault
  for (const System::Member& member : system_->members) actors.push_back(member.letterbox->exchange(nullptr));
  for (const caf::actor& actor : actors) {
    caf::anon_send(actor, StopAtom::value);
    self->wait_for(actor);
  }
  system_->members.clear();
}

bool Runtime::wait_until_ready(std::chrono::milliseconds timeout) const { return system_->readiness.wait(timeout); }

}  // namespace replisome::actors
