// How fast state moves between two processes on loopback TCP: through the workers' own sender and receiver, checksums
// and the write into the cache included, and as plain ZeroMQ frames that the receiver throws away.
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <random>
#include <zmq.hpp>

#include "actors/handoff/sockets.h"
#include "actors/handoff/state_receiver.h"
#include "actors/handoff/state_sender.h"
#include "engine/engine.h"

namespace replisome {
namespace {

constexpr wire::Patience kPatience{std::chrono::seconds(1), std::chrono::seconds(10)};

struct Settings {
  std::string model = "random:evo2_1b_base";
  size_t tokens = 1024;
  size_t round_mib = 512;
  int rounds = 15;
};

/// What both processes must agree on.
struct Plan {
  size_t transfers = 0;  // a round
  size_t pieces = 0;     // a transfer
};

struct Ports {
  uint16_t product = 0;
  uint16_t plain = 0;
};

/// The line on which the two processes keep in step.
struct Partner {
  int socket;

  template <class Value>
  void tell(const Value& value) const {
    if (send(socket, &value, sizeof(value), MSG_NOSIGNAL) != sizeof(value))
      throw std::runtime_error("the other process ended");
  }
  template <class Value>
  Value hear() const {
    Value value{};
    if (recv(socket, &value, sizeof(value), MSG_WAITALL) != sizeof(value))
      throw std::runtime_error("the other process ended");
    return value;
  }
};

template <class Item>
class Inbox {
 public:
  void put(Item item) {
    const std::lock_guard lock(mutex_);
    items_.push_back(std::move(item));
    filled_.notify_one();
  }
  Item take() {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [&] { return !items_.empty(); });
    Item item = std::move(items_.front());
    items_.pop_front();
    return item;
  }

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<Item> items_;
};

engine::GenerateRequest request_for(const Settings& settings) {
  std::mt19937 random(1);
  std::string prompt(settings.tokens, 'A');
  for (char& base : prompt) base = "ACGT"[random() % 4];
  return {.prompt = prompt, .max_new_tokens = 1};
}

struct State {
  engine::StateManifest manifest;
  std::vector<engine::StatePiece> pieces;
  engine::SampledToken first;
  size_t bytes = 0;
};

engine::StatePiece copy_of(const engine::StatePiece& piece) {
  const auto bytes = std::make_shared<std::vector<std::byte>>(piece.bytes.begin(), piece.bytes.end());
  return {piece.header, *bytes, bytes};
}

State prefill_once(const Settings& settings) {
  Inbox<engine::Event> events;
  engine::Engine engine({.model = settings.model});
  engine.prefill(engine.prepare(request_for(settings)), [&](engine::Event event) { events.put(std::move(event)); });
  for (State state;;) {
    const engine::Event event = events.take();
    if (const auto* failure = std::get_if<engine::Failure>(&event)) throw std::runtime_error(failure->message);
    if (const auto* manifest = std::get_if<engine::StateManifest>(&event)) state.manifest = *manifest;
    if (const auto* piece = std::get_if<engine::StatePiece>(&event)) {
      state.pieces.push_back(copy_of(*piece));
      state.bytes += piece->bytes.size();
    }
    if (const auto* prefilled = std::get_if<engine::Prefilled>(&event)) {
      state.first = prefilled->first;
      return state;
    }
  }
}

void run_receiver(const Settings& settings, Partner partner) {
  const auto plan = partner.hear<Plan>();
  Inbox<engine::Event> rooms;
  engine::Engine engine({.model = settings.model,
                         .max_batch = static_cast<int>(plan.transfers),
                         .cache_bytes = (4 * settings.round_mib << 20) + (size_t{2} << 30)});
  const engine::Job job = engine.prepare(request_for(settings));
  const engine::EngineLoad room = engine.load();
  const size_t pages = (settings.tokens + engine.info().page_tokens - 1) / engine.info().page_tokens;
  if (static_cast<size_t>(room.slots) < plan.transfers || static_cast<size_t>(room.pages) < plan.transfers * pages) {
    throw std::runtime_error("a round does not fit the cache; give more --tokens or less --round-mib");
  }

  actors::keep_freed_frames();  // the plain frames gain from it too
  Inbox<actors::Input> endings;
  actors::StateReceiver receiver(kPatience, [&](actors::Input input) { endings.put(std::move(input)); });
  wire::Switchboard network(actors::make_handoff_context(), actors::handoff_socket_options({"127.0.0.1", 0}));
  network.start([&](const wire::NetworkEvent& event) {
    if (const auto* received = std::get_if<wire::Received>(&event)) receiver.receive(received->message);
  });
  zmq::context_t context(actors::handoff_io_threads());
  zmq::socket_t plain(context, zmq::socket_type::pull);
  plain.bind("tcp://127.0.0.1:0");
  const std::string endpoint = plain.get(zmq::sockopt::last_endpoint);
  partner.tell(
      Ports{network.address().port, static_cast<uint16_t>(std::stoi(endpoint.substr(endpoint.rfind(':') + 1)))});

  uint64_t lease = 0;
  for (int round = 0; round <= settings.rounds; ++round) {
    std::vector<engine::JobId> jobs;
    for (size_t i = 0; i < plan.transfers; ++i) {
      jobs.push_back(engine.reserve(job, [&](engine::Event event) { rooms.put(std::move(event)); }));
      receiver.expect({++lease, 1}, std::get<engine::Reserved>(rooms.take()).room);
    }
    partner.tell(true);
    for (size_t i = 0; i < plan.transfers; ++i) {
      const actors::Input ending = endings.take();
      if (const auto* failed = std::get_if<actors::TransferFailed>(&ending)) throw std::runtime_error(failed->reason);
    }
    partner.tell(true);
    for (size_t i = 0; i < plan.transfers * plan.pieces; ++i) {
      zmq::message_t frame;
      if (!plain.recv(frame)) throw std::runtime_error("a plain frame did not come");
    }
    partner.tell(true);
    for (const engine::JobId reserved : jobs) engine.cancel(reserved);
  }
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

void run_sender(const Settings& settings, Partner partner) {
  // Each transfer of a round has memory of its own on both sides, so that none is served from the processor's cache.
  const State state = prefill_once(settings);
  std::vector<std::vector<engine::StatePiece>> copies(((settings.round_mib << 20) + state.bytes - 1) / state.bytes);
  for (auto& copy : copies) std::transform(state.pieces.begin(), state.pieces.end(), std::back_inserter(copy), copy_of);
  partner.tell(Plan{copies.size(), state.pieces.size()});
  const auto ports = partner.hear<Ports>();

  wire::Switchboard network(actors::make_handoff_context(), actors::handoff_socket_options({"127.0.0.1", 0}));
  network.start([](const wire::NetworkEvent&) {});
  actors::StateSender sender(network, kPatience);
  zmq::context_t context(actors::handoff_io_threads());
  zmq::socket_t plain(context, zmq::socket_type::push);
  plain.set(zmq::sockopt::linger, 0);
  // One connection for each I/O thread, so that the plain frames can use as many cores as the handoff.
  for (int i = 0; i < actors::handoff_io_threads(); ++i) plain.connect(fmt::format("tcp://127.0.0.1:{}", ports.plain));

  uint64_t lease = 0;
  const auto as_product = [&](const std::vector<engine::StatePiece>& pieces) {
    ++lease;
    sender.begin(lease, {lease, 1}, 1, {"127.0.0.1", ports.product});
    sender.open(lease, state.manifest);
    for (const engine::StatePiece& piece : pieces) sender.send(lease, piece);
    sender.finish(lease, state.first);
    sender.forget(lease);
  };
  const auto as_plain_frames = [&](const std::vector<engine::StatePiece>& pieces) {
    for (const engine::StatePiece& piece : pieces) {
      plain.send(zmq::message_t(const_cast<std::byte*>(piece.bytes.data()), piece.bytes.size(), [](void*, void*) {}),
                 zmq::send_flags::none);
    }
  };
  const auto gigabytes_a_second = [&](const auto& send_transfer) {
    const auto start = std::chrono::steady_clock::now();
    for (const auto& copy : copies) send_transfer(copy);
    partner.hear<bool>();
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    return static_cast<double>(copies.size() * state.bytes) / time.count();
  };

  std::vector<double> product_rates;
  std::vector<double> plain_rates;
  for (int round = 0; round <= settings.rounds; ++round) {
    partner.hear<bool>();
    const double product = gigabytes_a_second(as_product);
    const double frames = gigabytes_a_second(as_plain_frames);
    if (round == 0) continue;  // it connects, and touches the cache's memory for the first time
    product_rates.push_back(product);
    plain_rates.push_back(frames);
  }

  fmt::print("{}, {} tokens: {:.1f} MB in {} pieces; {} rounds of {} transfers\n", settings.model, settings.tokens,
             static_cast<double>(state.bytes) / 1e6, state.pieces.size(), settings.rounds, copies.size());
  const auto print_rates = [](const char* name, const std::vector<double>& rates) {
    fmt::print("{:<14}{:5.2f} GB/s (median; {:.2f} to {:.2f})\n", name, median(rates),
               *std::min_element(rates.begin(), rates.end()), *std::max_element(rates.begin(), rates.end()));
  };
  print_rates("handoff", product_rates);
  print_rates("plain ZeroMQ", plain_rates);
  fmt::print("{:<14}{:5.2f}\n", "ratio", median(product_rates) / median(plain_rates));
}

}  // namespace
}  // namespace replisome

int main(int argc, char** argv) {
  replisome::Settings settings;
  CLI::App app("Times the handoff of state between two processes, beside plain ZeroMQ frames.");
  app.option_defaults()->always_capture_default();
  app.add_option("--model", settings.model, "The model whose state moves");
  app.add_option("--tokens", settings.tokens, "The prompt's length")->check(CLI::Range(1, 1 << 20));
  app.add_option("--round-mib", settings.round_mib, "MiB a round; keep it far above the L3 cache")
      ->check(CLI::Range(1, 1 << 16));
  app.add_option("--rounds", settings.rounds, "Timed rounds of each kind")->check(CLI::Range(1, 1000));
  CLI11_PARSE(app, argc, argv);

  std::array<int, 2> ends{};
  const pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0 ? fork() : -1;
  if (child < 0) {
    std::perror("cannot start the second process");
    return 1;
  }
  const bool receives = child == 0;
  close(ends[receives ? 0 : 1]);
  try {
    if (receives) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);  // it would wait for frames forever
      replisome::run_receiver(settings, {ends[1]});
    } else {
      replisome::run_sender(settings, {ends[0]});
      waitpid(child, nullptr, 0);
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: {}\n", receives ? "receiver" : "sender", error.what());
    return 1;
  }
}
