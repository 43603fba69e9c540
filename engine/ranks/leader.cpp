#include "engine/ranks/leader.h"

#include "engine/model/model.h"
#include "engine/ranks/protocol.h"
#include "engine/state/pieces.h"

namespace replisome::engine {
namespace {

/// They draft nothing, and check drafts as they would those of a drafter that has no weights.
EngineOptions for_followers(EngineOptions options, const DeviceChoice& device) {
  options.device = device.gpu ? Device::kCuda : Device::kCpu;
  options.threads = device.threads;
  if (device.draft_tokens > 0) options.draft = "ngram";
  return options;
}

/// Calls copy(offset in the whole piece, offset in the share, bytes) for each run of a rank's share.
template <class Copy>
void for_each_shared_run(const StateLayout& whole, const Share& share, const PieceHeader& piece, const Copy& copy) {
  const bool paged = is_paged(piece.state.kind);
  const Range range = paged ? share.kv_heads : share.channels;
  const size_t units = paged ? whole.kv_heads : whole.width;
  const size_t bytes = piece_bytes(whole, piece);
  const size_t element = piece.state.kind == StateKind::kModes ? sizeof(float) : size_of(whole.type);
  const size_t unit = paged ? bytes / units : element;
  for (size_t line = 0; line * units * unit < bytes; ++line) {
    copy((line * units + range.first) * unit, line * range.count * unit, range.count * unit);
  }
}

}  // namespace

class Leader::RankMirror final : public Mirror {
 public:
  RankMirror(Leader& leader, Twins twins) : leader_(leader), twins_(std::move(twins)), number_(leader.mirrors_++) {}

  ~RankMirror() override {
    try {
      leader_.order(Outgoing(Order::kClose, number_));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): ranks that are lost hold nothing
    }
  }

  const StateLayout& whole_layout() const override { return twins_.whole_layout; }

  void start(const StepLimits& limits, bool head_reads_end) override {
    const Pledge awaited = leader_.expect_start();
    leader_.order(Outgoing(Order::kStart, number_, twins_.size, limits, head_reads_end));
    leader_.talking([&] {
      for (const RankProcess& process : processes()) process.orders().receive();
    });
  }

  void launch(const Step& step) override {
    launched_.push_back(leader_.supervisor_.expect_progress());
    leader_.order(Outgoing(Order::kLaunch, number_, step));
  }

  void collect() override { leader_.order(Outgoing(Order::kCollect, number_)); }

  void collected() override {
    launched_.pop_front();
    ++leader_.collects_;  // no sooner, or state would wait for the step that runs
    if (const std::string failure = twins_.collective->failure(); !failure.empty()) leader_.give_up(failure);
    leader_.supervisor_.check();
  }

  std::vector<std::byte> join(int32_t room, const PieceHeader& piece, std::span<const std::byte> own) override {
    std::vector<std::byte> whole(piece_bytes(whole_layout(), piece));
    const auto place = [&](int rank, std::span<const std::byte> share) {
      for_each_shared_run(whole_layout(), twins_.split.shares[rank], piece,
                          [&](size_t to, size_t from, size_t size) { std::memcpy(&whole[to], &share[from], size); });
    };
    place(0, own);
    ask_each(
        {.room = room, .piece = piece}, [](int /*rank*/) { return std::vector<std::byte>(); }, place);
    return whole;
  }

  std::vector<std::byte> deal(int32_t room, const PieceHeader& piece, std::span<const std::byte> whole) override {
    const auto share_of = [&](int rank) {
      std::vector<std::byte> share;
      for_each_shared_run(whole_layout(), twins_.split.shares[rank], piece, [&](size_t from, size_t, size_t size) {
        share.insert(share.end(), &whole[from], &whole[from] + size);
      });
      return share;
    };
    ask_each({.room = room, .piece = piece, .writes = true}, share_of, [](int, std::span<const std::byte>) {});
    return share_of(0);
  }

 private:
  const std::deque<RankProcess>& processes() const { return leader_.supervisor_.processes(); }

  /// All ranks work at once. A write is answered too, so that no later step can overtake it.
  template <class BytesFor, class OnAnswer>
  void ask_each(StateRequest request, const BytesFor& bytes_for, const OnAnswer& on_answer) {
    const std::lock_guard lock(leader_.state_links_);
    const Pledge awaited = leader_.supervisor_.expect_progress();
    request.mirror = number_;
    request.after_collects = leader_.collects_;
    leader_.talking([&] {
      const int ranks = twins_.split.ranks();
      for (int rank = 1; rank < ranks; ++rank) processes()[rank - 1].state().send(Outgoing(request, bytes_for(rank)));
      for (int rank = 1; rank < ranks; ++rank) {
        on_answer(rank, processes()[rank - 1].state().receive().template take<std::vector<std::byte>>());
      }
    });
  }

  Leader& leader_;
  Twins twins_;
  int32_t number_;
  std::deque<Pledge> launched_;
};

Leader::Leader(const EngineOptions& options, const DeviceChoice& device)
    : supervisor_(options, device.gpu ? options.tensor_parallel : 0) {
  order(Outgoing(for_followers(options, device)));
}

void Leader::order(const Outgoing& message) {
  talking([&] {
    for (const RankProcess& process : supervisor_.processes()) process.orders().send(message);
  });
}

std::vector<RankReport> Leader::compare(const RankReport& own) {
  std::vector<RankReport> reports = {own};
  talking([&] {
    for (const RankProcess& process : supervisor_.processes()) {
      reports.push_back(process.orders().receive().take<RankReport>());
    }
  });
  order(Outgoing(reports));
  return reports;
}

void Leader::count_matrix() {
  ++supervisor_.own_vitals().matrices;
  check();
}

std::vector<int> Leader::pids() const {
  std::vector<int> pids;
  for (const RankProcess& process : supervisor_.processes()) pids.push_back(process.pid());
  return pids;
}

std::unique_ptr<Mirror> Leader::mirror(Twins twins) { return std::make_unique<RankMirror>(*this, std::move(twins)); }

}  // namespace replisome::engine
