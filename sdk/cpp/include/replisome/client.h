#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace replisome {

enum class ErrorCode {
  kInvalidRequest,  // the request, or an address, is at fault; trying again will not help
  kUnavailable,     // no coordinator answers, or none has a worker for the request
  kOverloaded,      // the coordinator holds too many requests; try again later
  kWorkerFailure,   // the request failed on one worker after another
  kCancelled,
  kDeadlineExceeded,  // Terms::timeout has passed
};

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

struct Model {
  std::string name;
  std::string fingerprint;      // of the shape, the weights as they are stored and the FP8 mode
  std::string precision;        // such as "bf16", "mixed" or "nvfp4+fp8-kv"
  std::string arithmetic;       // workers with equal fingerprint, precision and arithmetic give equal bits
  std::string family = "evo2";  // or "llama"
  bool token_per_base = true;   // each base is one token. If not, the model reads any text
};

/// How a request is to be served. None of it changes a result.
struct Terms {
  std::chrono::milliseconds timeout{0};  // from its start to its end; 0: none
  std::string request_id;                // in the cluster's logs, at most 128 bytes; empty: one is made up
  /// Requests of one client and group take turns, as one, with those of all other clients and groups.
  uint64_t group = 0;
  /// A generation pauses this many tokens ahead of Stream::next(), and result() takes them all; 0: it never pauses.
  uint32_t window = 0;
  std::optional<Model> model;     // only workers with this fingerprint and precision may answer
  bool retry_overloaded = false;  // back off and try again, until the timeout, in place of kOverloaded
};

struct GenerateRequest {
  std::string prompt;
  int64_t max_new_tokens = 100;
  double temperature = 1;
  std::optional<int64_t> top_k;  // empty: the model's default
  double top_p = 0;
  double min_p = 0;
  std::optional<uint64_t> seed;  // empty: one is drawn, below 2^53 so that any JSON reader keeps it exact
  std::vector<std::string> stop;
  bool ignore_eos = false;
  bool dna_only = false;
  bool keep_case = false;
  bool return_logits = false;
  Terms terms;
  int64_t top_logprobs = 0;  // how many of the likeliest candidates each Token names, at most 20
};

struct Candidate {
  int32_t id = 0;
  float logprob = 0;
  std::string bytes;  // that it would add to the text, perhaps a part of a character; none for a special token
};

/// Of a generation, or one token's share: an accepted draft, or else the drafts that its step rejected.
struct Speculation {
  int64_t drafted = 0;  // tokens that were checked
  int64_t accepted = 0;
  bool relaxed = false;  // a worker accepts drafts that change the output, so the seed does not fix it
};

struct Token {
  int64_t position = 0;  // absolute: the first new token is at the number of the prompt's tokens
  int32_t id = 0;
  float logprob = 0;  // before temperature and filters
  std::string text;   // valid UTF-8 that this token releases; empty while a character or a stop string has only begun
  std::vector<float> logits;               // that it was drawn from, if the request asked
  double elapsed_ms = 0;                   // from the request's start to this token's arrival, whenever it is read
  std::vector<Candidate> candidates;       // if asked for: the likeliest first, and last this token if it is not one
  std::optional<Speculation> speculation;  // if its worker has a drafter
};

enum class FinishReason { kLength, kStop };

struct Usage {
  int64_t prompt_tokens = 0;
  int64_t completion_tokens = 0;
  int64_t cached_tokens = 0;  // of the prompt, that no worker had to compute
};

/// Measured by the client, from the request's start to a token's arrival.
struct Timing {
  double first_token_ms = 0;
  double total_ms = 0;
};

struct GenerateResult {
  std::string completion;
  std::vector<int32_t> token_ids;
  std::vector<float> logprobs;
  FinishReason finish_reason = FinishReason::kLength;
  uint64_t seed = 0;
  Usage usage;
  Timing timing;
  bool handed_off = false;                 // a prefill worker read the prompt and sent its state to the decode worker
  Model model;                             // of the decode worker that answered
  std::vector<float> logits;               // [token][id], if the request asked
  std::optional<Speculation> speculation;  // if a worker that made a part of it has a drafter
};

enum class Pooling { kMean, kLast, kNone };

/// One pass over a given sequence that samples nothing. It yields scores, layers' outputs, or both.
struct ReadRequest {
  std::string sequence;
  std::vector<int32_t> token_ids;  // in place of `sequence`
  bool keep_case = false;
  bool prepend_bos = false;  // positions and rows then count from the BOS

  bool logprobs = false;
  bool base_probs = false;          // implies logprobs
  std::vector<std::string> layers;  // of ModelDescription::layers
  Pooling pooling = Pooling::kMean;

  /// A hint: other requests begin with this many of the sequence's first bytes or ids. They go to one worker, which
  /// computes that part once.
  int64_t shared_prefix = 0;
  Terms terms;
  bool return_token_ids = false;
};

/// What the model expected at one position, from the softmax over all ids.
struct BaseProbs {
  float a = 0;
  float c = 0;
  float g = 0;
  float t = 0;
  float entropy = 0;  // in nats
};

/// Consecutive rows of a layer's output. A pooled layer has one row.
struct LayerRows {
  size_t layer = 0;  // in ReadRequest::layers
  int64_t first_row = 0;
  int64_t width = 0;
  std::vector<float> values;  // [row][width]
};

struct ReadResult {
  std::vector<float> logprobs;        // of each token after the first
  std::vector<BaseProbs> base_probs;  // likewise
  std::vector<LayerRows> layers;      // one for each of the request's: the rows that next_rows() has not given
  Usage usage;
  Model model;
  std::vector<int32_t> token_ids;  // with the BOS, if asked for
};

struct Layer {
  std::string name;
  int64_t width = 0;
};

struct ModelDescription {
  Model model;
  int64_t context = 0;  // in tokens
  int64_t vocabulary = 0;
  std::vector<Layer> layers;               // in the order of the pass
  std::vector<std::string> layer_formats;  // as for a WorkerStatus
  int64_t prompt_start = 0;                // how many tokens, such as a BOS, go before those of a prompt's text
  std::string drafter;                     // as for a WorkerStatus
};

enum class WorkerRole { kPrefill, kDecode };

struct WorkerStatus {
  WorkerRole role = WorkerRole::kDecode;
  std::string address;
  Model model;
  bool healthy = true;
  int64_t running = 0;
  int64_t waiting = 0;
  int64_t pages_in_use = 0;
  int64_t pages = 0;
  int64_t slots_in_use = 0;
  int64_t slots = 0;
  uint64_t page_bytes = 0;
  uint64_t slot_bytes = 0;
  uint64_t preemptions = 0;
  uint64_t handoffs = 0;  // sent by a prefill worker, or received whole by a decode worker
  uint64_t handoff_bytes = 0;
  bool draining = false;
  std::vector<std::string> layer_formats;  // what each block's products run in; empty if an old peer does not tell
  std::string drafter;                     // such as "ngram" or "mtp demo-head"; empty if it has none
  std::string drafter_fingerprint;         // empty unless the drafter has state, which only a like drafter can use
};

struct ClusterStatus {
  std::vector<WorkerStatus> workers;  // prefill workers first, then by address
};

/// One request's answer. Tokens gather in the background, so streams may be read in any order and at any pace. One
/// thread reads a stream; any thread may cancel it.
class Stream {
 public:
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  /// Cancels the request if it has not ended.
  ~Stream();

  /// Waits for the next token; empty after the last. Throws Error once the tokens before a failure have been read.
  std::optional<Token> next();
  /// True as soon as next() would not wait; false if `timeout` passes first.
  bool wait_for(std::chrono::milliseconds timeout);
  /// Waits for the end, and gives the whole answer whatever next() has read. Throws Error.
  GenerateResult result();
  /// Ends the request with ErrorCode::kCancelled and frees its room on the workers, unless it has ended already.
  void cancel();
  uint64_t seed() const;

 private:
  friend class Client;
  struct State;
  explicit Stream(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

/// One reading's answer. Scores and pooled layers gather in the background. Unpooled rows gather up to a bound, and the
/// worker then pauses that reading until they are taken. One thread reads it; any thread may cancel it.
class Reading {
 public:
  Reading(Reading&&) noexcept;
  Reading& operator=(Reading&&) noexcept;
  /// Cancels the request if it has not ended.
  ~Reading();

  /// Waits for more rows of any layer; empty after the last. Each layer's come in order. Throws Error.
  std::optional<LayerRows> next_rows();
  /// True as soon as the reading has ended or rows wait to be taken; false if `timeout` passes first.
  bool wait_for(std::chrono::milliseconds timeout);
  /// How many tokens the worker is known to have passed, for a progress bar.
  int64_t tokens_done() const;
  /// Waits for the end. Call it once. Throws Error.
  ReadResult result();
  void cancel();

 private:
  friend class Client;
  struct State;
  explicit Reading(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

struct ClientOptions {
  /// How long to wait for a coordinator's first answer.
  std::chrono::milliseconds connect_timeout{5000};
  /// A closed connection is noticed within one heartbeat.
  std::chrono::milliseconds heartbeat{250};
  /// A coordinator that is silent for this long is given up; after a sixth of it, if another answers. A request itself
  /// may take any time.
  std::chrono::milliseconds peer_timeout{10000};
  /// The ZeroMQ context of a coordinator in this process, to reach its inproc:// address. Empty: a new context.
  std::shared_ptr<void> context;
  /// A key from `replisome keygen`, for a cluster that has one.
  std::string key_file;
  /// How long requests wait for a coordinator when theirs is lost; 0: they fail at once.
  std::chrono::milliseconds resume_timeout{60000};
};

/// A connection to a cluster, for any number of requests at once. Every call is thread-safe.
class Client {
 public:
  /// Connects to one of `coordinators` (HOST:PORT or [IPV6]:PORT; a name may resolve to many), and moves its requests
  /// to another if that one is lost or drains.
  /// Throws Error: kInvalidRequest for a malformed address or key, kUnavailable if none answers.
  explicit Client(const std::vector<std::string>& coordinators, const ClientOptions& options = {});
  Client(Client&&) noexcept = default;
  Client& operator=(Client&&) noexcept = default;
  /// Cancels the requests that have not ended. Their streams stay readable.
  ~Client();

  /// Starts a request. If there has been no coordinator for resume_timeout it first connects again, and throws Error
  /// (kUnavailable) if it cannot; every other error comes from the stream.
  Stream stream(GenerateRequest request);
  /// Runs a request to its end. Throws Error.
  GenerateResult generate(GenerateRequest request);
  /// Starts a reading, on a prefill worker if there is one. It throws as stream() does.
  Reading read(ReadRequest request);
  /// Of the model that a reading would get. `while_waiting` is called about every 100 ms; what it throws cancels the
  /// request and passes through. Of `terms`, the timeout and retry_overloaded count. Throws Error.
  ModelDescription describe(const std::function<void()>& while_waiting = {}, const Terms& terms = {});
  /// Asks every worker for its present load. Throws Error.
  ClusterStatus status();

 private:
  friend class Stream;
  friend class Reading;
  class Connection;
  std::shared_ptr<Connection> connection_;
};

}  // namespace replisome
