// Frames at a decode worker's receiver never touch another sequence's room, and a transfer that is reported to have
// arrived has filled its own.
//
// An input is the prompt's length in one byte and the pages' format in the next, then for each frame a Preamble and
// the envelope.
#include <cstring>
#include <stdexcept>

#include "actors/handoff/format.h"
#include "actors/handoff/state_receiver.h"
#include "engine/state/incoming_state.h"
#include "engine/state/pieces.h"
#include "kernels/cpu/host_memory.h"
#include "schemas/codec.h"
#include "tests/fuzz/target.h"

namespace replisome::fuzz {
namespace {

using namespace engine;

struct Preamble {
  uint16_t envelope_bytes = 0;
  uint16_t piece_bytes = 0;
  uint8_t keeps_checksum = 0;  // else it is made to hold, which no mutation would achieve
  uint8_t has_nan_code = 0;
};

constexpr wire::TransferId kTransfer{1, 1};

/// The memory of the CPU's back end, without its kernels.
class MemoryOnly final : public kernels::Backend {
 public:
  kernels::Memory allocate(size_t bytes) override { return kernels::cpu::allocate_host(bytes); }
  void upload(void* device, std::span<const std::byte> host, kernels::Blocks blocks) override {
    const size_t size = host.size() / blocks.count;
    for (size_t i = 0; i < blocks.count; ++i) {
      kernels::cpu::copy_to_memory(static_cast<std::byte*>(device) + i * blocks.stride_bytes,
                                   host.subspan(i * size, size));
    }
  }
  std::shared_ptr<const std::byte> host_view(const void* device, size_t) override {
    return {std::shared_ptr<const void>(), static_cast<const std::byte*>(device)};
  }

  std::string name() const override { absent(); }
  kernels::ElementType precision() const override { absent(); }
  kernels::ElementType activation_type() const override { absent(); }
  size_t memory_bytes() const override { absent(); }
  uint64_t progress() const override { absent(); }
  std::unique_ptr<kernels::Matrix> pack(const kernels::MatrixRows&) override { absent(); }
  std::unique_ptr<kernels::Matrix> pack_narrow(const kernels::NarrowMatrix&) override { absent(); }
  void queue_upload(void*, std::span<const std::byte>) override { absent(); }
  kernels::Download queue_download(const void*, size_t) override { absent(); }
  void queue_copy(void*, const void*, size_t) override { absent(); }
  void run_step(const kernels::StepShape&, const std::function<void()>&) override { absent(); }
  void feed(const kernels::FeedOp&) override { absent(); }
  void gather(const kernels::GatherOp&) override { absent(); }
  void norm(const kernels::NormOp&) override { absent(); }
  void linear(const kernels::LinearOp&) override { absent(); }
  void hyena(const kernels::HyenaOp&) override { absent(); }
  void attention(const kernels::AttentionOp&) override { absent(); }
  void sample(const kernels::SampleOp&) override { absent(); }
  void score(const kernels::ScoreOp&) override { absent(); }
  void commit(std::span<const kernels::HyenaOp>) override { absent(); }
  void accept(const kernels::AcceptOp&) override { absent(); }
  void relax(const kernels::RelaxOp&) override { absent(); }
  void advance(const kernels::AdvanceOp&) override { absent(); }
  void spread(const kernels::SpreadOp&) override { absent(); }
  std::unique_ptr<kernels::Collective> open_collective(const kernels::CollectiveOptions&) override { absent(); }
  void add(const kernels::AddOp&) override { absent(); }
  void join(const kernels::JoinOp&) override { absent(); }

 private:
  [[noreturn]] static void absent() { std::abort(); }
};

StateLayout one_layer_of_each_kind(bool fp8_pages) {
  StateLayout layout{.width = 2 * kernels::kStripChannels, .kv_heads = 2, .head_size = 8, .fp8_pages = fp8_pages};
  for (const int taps : {7, 128, 0}) layout.add_hyena(taps);
  layout.add_attention();
  return layout;
}

StateManifest manifest_for(const StateLayout& layout, uint32_t tokens) {
  return {"fingerprint", "bf16", kStateLayoutVersion, tokens, 7, layer_states(layout)};
}

std::vector<PieceHeader> pieces_for(const StateLayout& layout, int tokens) {
  std::vector<PieceHeader> pieces = slot_pieces(layout, tokens);
  for (int page = 0; page < pages_for(tokens); ++page) pieces.push_back(page_pieces(layout, page, tokens).at(0));
  return pieces;
}

/// A piece's bytes follow from its place, so that an input need not carry them. None is an FP8 NaN.
std::span<const std::byte> bytes_for(const PieceHeader& piece, size_t size) {
  static const std::vector<std::byte> kPattern = [] {
    std::vector<std::byte> pattern(UINT16_MAX + 251);
    for (size_t i = 0; i < pattern.size(); ++i) pattern[i] = static_cast<std::byte>(i % 251 == 0x7f ? 0 : i % 251);
    return pattern;
  }();
  const uint32_t place = piece.state.layer * 4 + static_cast<uint32_t>(piece.state.kind) + piece.first_token;
  return std::span(kPattern).subspan(place % 251, size);
}

void deliver(const Preamble& preamble, std::string_view envelope, actors::StateReceiver& receiver) {
  wire::Message message;
  try {
    message = wire::decode(std::as_bytes(std::span(envelope)));
  } catch (const wire::Unreadable&) {
    return;
  }
  std::vector<std::byte> frame;  // of its own, so that a read past its end is reported
  if (auto* piece = std::get_if<wire::TransferPiece>(&message)) {
    const PieceHeader header{
        {piece->state.layer, static_cast<StateKind>(piece->state.kind)}, piece->first_token, piece->tokens};
    const std::span<const std::byte> bytes = bytes_for(header, preamble.piece_bytes);
    frame.assign(bytes.begin(), bytes.end());
    const bool is_fp8 = header.state.kind == StateKind::kFp8KeysAndValues;
    if (preamble.has_nan_code != 0 && is_fp8 && !frame.empty()) frame[0] = std::byte{0xff};
    piece->bytes = frame;
    if (preamble.keeps_checksum == 0) piece->checksum = actors::to_wire(kTransfer, {header, piece->bytes}).checksum;
  }
  receiver.receive(message);
}

bool is_still_poisoned(const Cache& cache, const SequenceState& state) {
  const StateLayout& layout = cache.layout();
  static const std::vector kPoison(layout.slot_bytes, std::byte{0xff});  // a page is smaller
  return std::memcmp(cache.view(0)[*state.slot], kPoison.data(), layout.slot_bytes) == 0 &&
         std::memcmp(cache.view(3)[*state.pages.at(0)], kPoison.data(), layout.page_bytes) == 0;
}

/// Whether the transfer arrived.
bool play(std::string_view input) {
  if (input.size() < 2 || input[0] == 0) return false;
  const int tokens = static_cast<uint8_t>(input[0]);
  const StateLayout layout = one_layer_of_each_kind(input[1] % 2 != 0);
  input.remove_prefix(2);

  MemoryOnly backend;
  Cache cache(backend, layout, {3, pages_for(tokens) + 2}, {}, true);
  SequenceState before;
  SequenceState own;
  SequenceState after;
  require(cache.grow(before, 1) && cache.grow(own, tokens) && cache.grow(after, 1), "the cache has room");
  std::vector<actors::Input> endings;
  actors::StateReceiver receiver({std::chrono::seconds(1), std::chrono::seconds(1)},
                                 [&](actors::Input ending) { endings.push_back(std::move(ending)); });
  receiver.expect(kTransfer, std::make_shared<IncomingState>(cache, own, manifest_for(layout, tokens)));

  for (Preamble preamble; input.size() >= sizeof(preamble);) {
    std::memcpy(&preamble, input.data(), sizeof(preamble));
    const std::string_view envelope = input.substr(sizeof(preamble), preamble.envelope_bytes);
    deliver(preamble, envelope, receiver);
    input.remove_prefix(sizeof(preamble) + envelope.size());
  }

  require(is_still_poisoned(cache, before) && is_still_poisoned(cache, after), "the neighbours' room is untouched");
  require(endings.size() + receiver.leases() == 1, "a transfer ends once, and then has no lease");
  if (endings.empty() || !std::holds_alternative<actors::TransferArrived>(endings[0])) return false;
  for (const PieceHeader& header : pieces_for(layout, tokens)) {
    const StatePiece held = read_piece(cache, own, header);
    require(std::memcmp(held.bytes.data(), bytes_for(header, held.bytes.size()).data(), held.bytes.size()) == 0,
            "the room holds what was sent");
  }
  return true;
}

std::string whole_transfer(int tokens, bool fp8_pages, uint8_t has_nan_code) {
  const StateLayout layout = one_layer_of_each_kind(fp8_pages);
  std::string input{static_cast<char>(tokens), static_cast<char>(fp8_pages)};
  const auto add = [&](const wire::Message& message, size_t piece_bytes = 0) {
    const std::string envelope = wire::encode(message);
    const Preamble preamble{static_cast<uint16_t>(envelope.size()), static_cast<uint16_t>(piece_bytes), 0,
                            has_nan_code};
    input.append(reinterpret_cast<const char*>(&preamble), sizeof(preamble)).append(envelope);
  };
  add(actors::to_wire(kTransfer, manifest_for(layout, tokens)));
  add(wire::TransfersAlive{{kTransfer}});
  for (const PieceHeader& header : pieces_for(layout, tokens)) {
    add(actors::to_wire(kTransfer, StatePiece{header}), piece_bytes(layout, header));
  }
  for (uint16_t stripe = 0; stripe < 2; ++stripe) add(wire::TransferEnd{kTransfer, stripe, 2, 'A', -1});
  return input;
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> inputs;
  for (const int tokens : {1, 2, 64, 65, 129}) {
    for (const bool fp8_pages : {false, true}) {
      inputs.push_back(whole_transfer(tokens, fp8_pages, 0));
      require(play(inputs.back()), "a sound transfer arrives");
    }
    require(!play(whole_transfer(tokens, true, 1)), "a transfer with a NaN code does not arrive");
  }
  return inputs;
}

void take(std::string_view input) { play(input); }

}  // namespace replisome::fuzz
