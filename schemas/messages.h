#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "schemas/requests.h"

/// The messages of replisome.capnp as plain structs. The schema says what each field means.
namespace replisome::wire {

constexpr uint32_t kProtocolVersion = 1;
constexpr uint32_t kProtocolRevision = 4;

constexpr size_t kMaxMessageBytes = size_t{16} << 20;

using RequestId = uint64_t;
using WorkerId = uint64_t;

enum class Finish : uint16_t { kNone, kLength, kStop };
enum class Fault : uint16_t { kInvalidRequest, kUnavailable, kOverloaded, kWorkerFailure, kDeadlineExceeded };
enum class Role : uint16_t { kPrefill, kDecode };

struct Candidate {
  int32_t id = 0;
  float logprob = 0;
  std::string bytes;
};

struct Speculation {
  int32_t drafted = 0;
  int32_t accepted = 0;
  bool relaxed = false;
};

struct Token {
  RequestId request = 0;
  int64_t position = 0;
  int32_t id = 0;
  float logprob = 0;
  std::string text;
  Finish finish = Finish::kNone;
  std::vector<float> logits;
  int64_t cached_tokens = 0;
  std::vector<Candidate> candidates;
  std::optional<Speculation> speculation;

  /// The step that made it made the next token too.
  bool has_follower() const { return speculation && speculation->accepted > 0 && finish == Finish::kNone; }
};

struct Model {
  std::string name;
  std::string fingerprint;
  std::string precision;
  std::string arithmetic;
  std::string family = "evo2";
  bool token_per_base = true;

  size_t text_bytes() const {
    return name.size() + fingerprint.size() + precision.size() + arithmetic.size() + family.size();
  }
};

struct Terms {
  uint64_t timeout_ms = 0;
  std::string trace;
  uint64_t group = 0;
  uint32_t window = 0;
  Model pool;
  bool wait_for_worker = false;
  bool may_refuse = false;
};

struct Delivered {
  std::vector<int32_t> tokens;
  int64_t scores = 0;
  std::vector<int64_t> rows;
};

struct Worker {
  WorkerId id = 0;
  Role role = Role::kPrefill;
  std::string address;
  Model model;
  bool healthy = false;
  int64_t running = 0;
  int64_t waiting = 0;
  int64_t pages_in_use = 0;
  int64_t pages = 0;
  int64_t slots_in_use = 0;
  int64_t slots = 0;
  uint64_t page_bytes = 0;
  uint64_t slot_bytes = 0;
  uint64_t preemptions = 0;
  uint64_t handoffs = 0;
  uint64_t handoff_bytes = 0;
  bool draining = false;
  std::vector<std::string> layer_formats;
  std::string drafter;
  std::string drafter_fingerprint;
};

struct TransferId {
  uint64_t lease = 0;
  uint32_t attempt = 0;
  auto operator<=>(const TransferId&) const = default;
};

struct LayerState {
  uint32_t layer = 0;
  uint16_t kind = 0;
};

struct Refused {
  std::string reason;
};

struct Heartbeat {};

struct Welcome {
  uint64_t session = 0;
  uint32_t revision = kProtocolRevision;
  bool unready = false;
  bool draining = false;
  RequestId issued = 0;
};

struct Goodbye {};

struct Generate {
  RequestId id = 0;
  Request request;
  Terms terms;
  Delivered delivered;
};

struct Cancel {
  RequestId request = 0;
};

struct Tokens {
  std::vector<Token> tokens;
};

struct Finished {
  RequestId request = 0;
  Finish reason = Finish::kNone;
  int64_t prompt_tokens = 0;
  int64_t completion_tokens = 0;
  bool handed_off = false;
  Model model;
  int64_t cached_tokens = 0;
  std::vector<int32_t> token_ids;
};

struct Read {
  RequestId id = 0;
  ReadRequest request;
  Terms terms;
  Delivered delivered;
};

struct Scores {
  RequestId request = 0;
  int64_t first_position = 0;
  std::vector<float> logprobs;
  std::vector<float> base_probs;
};

struct Rows {
  RequestId request = 0;
  uint32_t layer = 0;
  int64_t first_row = 0;
  int64_t width = 0;
  std::vector<float> values;
};

struct Taken {
  RequestId request = 0;
  uint64_t messages = 0;
};

struct Describe {
  RequestId id = 0;
};

struct Layer {
  std::string name;
  int64_t width = 0;
};

struct Description {
  RequestId request = 0;
  Model model;
  int64_t context = 0;
  int64_t vocabulary = 0;
  std::vector<Layer> layers;
  std::vector<std::string> layer_formats;
  int64_t prompt_start = 0;
  std::string drafter;
};

struct Failed {
  RequestId request = 0;
  Fault fault = Fault::kWorkerFailure;
  std::string message;
};

struct StatusQuery {
  uint64_t query = 0;
};

struct Status {
  uint64_t query = 0;
  std::vector<Worker> workers;
};

struct TaskReport {
  RequestId id = 0;
  uint64_t parts = 0;
};

struct Report {
  uint64_t query = 0;
  Worker worker;
  uint32_t jobs_of_others = 0;
  bool keeps_prefixes = false;
  uint32_t revision = kProtocolRevision;
  uint64_t progress = 0;
  bool working = false;
  RequestId seen = 0;
  std::vector<TaskReport> tasks;
};

struct Decode {
  RequestId id = 0;
  uint32_t attempt = 0;
  bool may_hand_off = false;
  Request request;
  Terms terms;
  Delivered delivered;
  bool moves = false;
};

struct Admitted {
  RequestId request = 0;
  int64_t prompt_tokens = 0;
  Model model;
};

struct Reserved {
  RequestId request = 0;
  TransferId transfer;
};

struct Prefill {
  RequestId id = 0;
  TransferId transfer;
  WorkerId decode_worker = 0;
  std::string decode_address;
  Request request;
  Terms terms;
  Delivered delivered;
  RequestId halted = 0;
  std::string receivers_drafter;
};

struct Halt {
  RequestId request = 0;
};

struct Halted {
  RequestId request = 0;
};

struct WorkerGone {
  WorkerId worker = 0;
};

struct TransferOpen {
  TransferId transfer;
  std::string fingerprint;
  std::string precision;
  uint32_t layout_version = 0;
  uint32_t tokens = 0;
  uint64_t prompt_hash = 0;
  std::vector<LayerState> layers;
  std::string drafter;
};

struct TransferPiece {
  TransferId transfer;
  LayerState state;
  uint32_t first_token = 0;
  uint32_t tokens = 0;
  uint64_t checksum = 0;
  /// The second frame. It is never copied, and stays valid while `owner` lives.
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

struct TransferEnd {
  TransferId transfer;
  uint16_t stripe = 0;
  uint16_t stripes = 0;
  int32_t first_token = 0;
  float first_logprob = 0;
  std::vector<float> first_logits;
  int64_t cached_tokens = 0;
};

struct TransfersAlive {
  std::vector<TransferId> transfers;
};

using Message =
    std::variant<Refused, Heartbeat, Welcome, Goodbye, Generate, Cancel, Tokens, Finished, Failed, StatusQuery, Status,
                 Report, Decode, Admitted, Reserved, Prefill, WorkerGone, TransferOpen, TransferPiece, TransferEnd,
                 TransfersAlive, Read, Scores, Rows, Taken, Describe, Description, Halt, Halted>;

/// Never 0. For names that must differ between processes and across restarts.
uint64_t random_id();

}  // namespace replisome::wire
