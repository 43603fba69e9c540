#include <capnp/serialize.h>

#include <cstring>

#include "schemas/codec.h"
#include "schemas/replisome.capnp.h"

namespace replisome::wire {
namespace {

template <class Enum, class Sent>
Enum get_enum(Sent value, Enum last, const char* what) {
  const auto number = static_cast<uint16_t>(value);
  if (number > static_cast<uint16_t>(last)) {
    throw Unreadable(std::string("a message has the unknown ") + what + " " + std::to_string(number));
  }
  return static_cast<Enum>(number);
}

void check_list_length(size_t items) {
  if (items > kMaxListLength) {
    throw Unreadable("a message has a list of " + std::to_string(items) + " items; the limit is " +
                     std::to_string(kMaxListLength));
  }
}

template <class Value = float>
std::vector<Value> get_array(capnp::Data::Reader in) {
  if (in.size() % sizeof(Value) != 0) {
    throw Unreadable("a message has an array of " + std::to_string(in.size()) + " bytes, which ends inside a value");
  }
  std::vector<Value> values(in.size() / sizeof(Value));
  if (!values.empty()) std::memcpy(static_cast<void*>(values.data()), in.begin(), in.size());
  return values;
}

std::string get(capnp::Text::Reader in) { return {in.begin(), in.size()}; }
std::string get(capnp::Data::Reader in) { return {in.begin(), in.end()}; }
Finish get(schema::Finish in) { return get_enum(in, Finish::kStop, "finish reason"); }
TransferId get(schema::TransferId::Reader in) { return {in.getLease(), in.getAttempt()}; }
LayerState get(schema::LayerState::Reader in) { return {in.getLayer(), in.getKind()}; }
Layer get(schema::Layer::Reader in) { return {get(in.getName()), in.getWidth()}; }
Candidate get(schema::Candidate::Reader in) { return {in.getId(), in.getLogprob(), get(in.getBytes())}; }

/// Defined below every get() of an item.
template <class Item, class List>
std::vector<Item> get_all(List in);

std::optional<Speculation> get(schema::Token::Speculation::Reader in) {
  if (!in.isShare()) return std::nullopt;
  const auto share = in.getShare();
  return Speculation{share.getDrafted(), share.getAccepted(), share.getRelaxed()};
}

Token get(schema::Token::Reader in) {
  return {in.getRequest(),           in.getPosition(),     in.getId(),
          in.getLogprob(),           get(in.getText()),    get(in.getFinish()),
          get_array(in.getLogits()), in.getCachedTokens(), get_all<Candidate>(in.getCandidates()),
          get(in.getSpeculation())};
}

Model get(schema::Model::Reader in) {
  // A coordinator keeps one with each request, and does not count it among the request's bytes.
  constexpr size_t kMaxModelBytes = 8192;
  Model model{get(in.getName()),       get(in.getFingerprint()), get(in.getPrecision()),
              get(in.getArithmetic()), get(in.getFamily()),      in.getTokenPerBase()};
  if (const size_t bytes = model.text_bytes(); bytes > kMaxModelBytes) {
    throw Unreadable("a message names a model in " + std::to_string(bytes) + " bytes; the limit is " +
                     std::to_string(kMaxModelBytes));
  }
  return model;
}

Terms get(schema::Terms::Reader in) {
  return {in.getTimeoutMs(), get(in.getTrace()),    in.getGroup(),    in.getWindow(),
          get(in.getPool()), in.getWaitForWorker(), in.getMayRefuse()};
}

Delivered get(schema::Delivered::Reader in) {
  Delivered delivered{get_array<int32_t>(in.getTokens()), in.getScores(), get_array<int64_t>(in.getRows())};
  check_list_length(delivered.rows.size());
  return delivered;
}

Worker get(schema::Worker::Reader in) {
  return {.id = in.getId(),
          .role = get_enum(in.getRole(), Role::kDecode, "role"),
          .address = get(in.getAddress()),
          .model = get(in.getModel()),
          .healthy = in.getHealthy(),
          .running = in.getRunning(),
          .waiting = in.getWaiting(),
          .pages_in_use = in.getPagesInUse(),
          .pages = in.getPages(),
          .slots_in_use = in.getSlotsInUse(),
          .slots = in.getSlots(),
          .page_bytes = in.getPageBytes(),
          .slot_bytes = in.getSlotBytes(),
          .preemptions = in.getPreemptions(),
          .handoffs = in.getHandoffs(),
          .handoff_bytes = in.getHandoffBytes(),
          .draining = in.getDraining(),
          .layer_formats = get_all<std::string>(in.getLayerFormats()),
          .drafter = get(in.getDrafter()),
          .drafter_fingerprint = get(in.getDrafterFingerprint())};
}

Request get(schema::Request::Reader in) {
  return {.prompt = get(in.getPrompt()),
          .max_new_tokens = in.getMaxNewTokens(),
          .temperature = in.getTemperature(),
          .top_k = in.getTopK().isValue() ? std::optional(in.getTopK().getValue()) : std::nullopt,
          .top_p = in.getTopP(),
          .min_p = in.getMinP(),
          .seed = in.getSeed(),
          .stop = get_all<std::string>(in.getStop()),
          .ignore_eos = in.getIgnoreEos(),
          .dna_only = in.getDnaOnly(),
          .keep_case = in.getKeepCase(),
          .return_logits = in.getReturnLogits(),
          .top_logprobs = in.getTopLogprobs()};
}

ReadRequest get(schema::ReadRequest::Reader in) {
  return {.sequence = get(in.getSequence()),
          .token_ids = get_array<int32_t>(in.getTokenIds()),
          .keep_case = in.getKeepCase(),
          .prepend_bos = in.getPrependBos(),
          .logprobs = in.getLogprobs(),
          .base_probs = in.getBaseProbs(),
          .layers = get_all<std::string>(in.getLayers()),
          .pooling = get_enum(in.getPooling(), Pooling::kNone, "pooling"),
          .shared_prefix = in.getSharedPrefix(),
          .return_token_ids = in.getReturnTokenIds()};
}

Read get(schema::Read::Reader in) {
  return {in.getId(), get(in.getRequest()), get(in.getTerms()), get(in.getDelivered())};
}

Taken get(schema::Taken::Reader in) { return {in.getRequest(), in.getMessages()}; }

Scores get(schema::Scores::Reader in) {
  return {in.getRequest(), in.getFirstPosition(), get_array(in.getLogprobs()), get_array(in.getBaseProbs())};
}

Rows get(schema::Rows::Reader in) {
  return {in.getRequest(), in.getLayer(), in.getFirstRow(), in.getWidth(), get_array(in.getValues())};
}

Description get(schema::Description::Reader in) {
  return {in.getRequest(),
          get(in.getModel()),
          in.getContext(),
          in.getVocabulary(),
          get_all<Layer>(in.getLayers()),
          get_all<std::string>(in.getLayerFormats()),
          in.getPromptStart(),
          get(in.getDrafter())};
}

Generate get(schema::Generate::Reader in) {
  return {in.getId(), get(in.getRequest()), get(in.getTerms()), get(in.getDelivered())};
}

Finished get(schema::Finished::Reader in) {
  return {in.getRequest(),   get(in.getReason()), in.getPromptTokens(), in.getCompletionTokens(),
          in.getHandedOff(), get(in.getModel()),  in.getCachedTokens(), get_array<int32_t>(in.getTokenIds())};
}

Failed get(schema::Failed::Reader in) {
  return {in.getRequest(), get_enum(in.getFault(), Fault::kDeadlineExceeded, "fault"), get(in.getMessage())};
}

Status get(schema::Status::Reader in) { return {in.getQuery(), get_all<Worker>(in.getWorkers())}; }

Report get(schema::Report::Reader in, uint32_t revision) {
  return {in.getQuery(),
          get(in.getWorker()),
          in.getJobsOfOthers(),
          in.getKeepsPrefixes(),
          revision,
          in.getProgress(),
          in.getWorking(),
          in.getSeen(),
          get_array<TaskReport>(in.getTasks())};
}

Welcome get_welcome(schema::Envelope::Reader in) {
  const auto standing = in.getStanding();
  return {in.getWelcome(), in.getRevision(), standing.getUnready(), standing.getDraining(), standing.getIssued()};
}

Decode get(schema::Decode::Reader in) {
  return {in.getId(),         in.getAttempt(),        in.getMayHandOff(), get(in.getRequest()),
          get(in.getTerms()), get(in.getDelivered()), in.getMoves()};
}

Admitted get(schema::Admitted::Reader in) { return {in.getRequest(), in.getPromptTokens(), get(in.getModel())}; }
Reserved get(schema::Reserved::Reader in) { return {in.getRequest(), get(in.getTransfer())}; }

Prefill get(schema::Prefill::Reader in) {
  return {in.getId(),
          get(in.getTransfer()),
          in.getDecodeWorker(),
          get(in.getDecodeAddress()),
          get(in.getRequest()),
          get(in.getTerms()),
          get(in.getDelivered()),
          in.getHalted(),
          get(in.getReceiversDrafter())};
}

TransferOpen get(schema::TransferOpen::Reader in) {
  return {get(in.getTransfer()),
          get(in.getFingerprint()),
          get(in.getPrecision()),
          in.getLayoutVersion(),
          in.getTokens(),
          in.getPromptHash(),
          get_all<LayerState>(in.getLayers()),
          get(in.getDrafter())};
}

TransferPiece get(schema::TransferPiece::Reader in) {
  return {get(in.getTransfer()), get(in.getState()), in.getFirstToken(), in.getTokens(), in.getChecksum()};
}

TransferEnd get(schema::TransferEnd::Reader in) {
  return {get(in.getTransfer()), in.getStripe(),       in.getStripes(),
          in.getFirstToken(),    in.getFirstLogprob(), get_array(in.getFirstLogits()),
          in.getCachedTokens()};
}

template <class Item, class List>
std::vector<Item> get_all(List in) {
  // A list of empty structs takes no room in the frame, so the frame's size does not bound it.
  check_list_length(in.size());
  std::vector<Item> items;
  items.reserve(in.size());
  for (auto item : in) items.push_back(get(item));
  return items;
}

Message get(schema::Envelope::Reader in) {
  if (in.getVersion() != kProtocolVersion) {
    throw Unreadable("a message of protocol version " + std::to_string(in.getVersion()) +
                     " reached a program that speaks version " + std::to_string(kProtocolVersion));
  }
  using Kind = schema::Envelope::Which;
  // clang-format off
  switch (in.which()) {
    case Kind::REFUSED: return Refused{get(in.getRefused())};
    case Kind::HEARTBEAT: return Heartbeat{};
    case Kind::WELCOME: return get_welcome(in);
    case Kind::GOODBYE: return Goodbye{};
    case Kind::GENERATE: return get(in.getGenerate());
    case Kind::CANCEL: return Cancel{in.getCancel()};
    case Kind::TOKENS: return Tokens{get_all<Token>(in.getTokens())};
    case Kind::FINISHED: return get(in.getFinished());
    case Kind::FAILED: return get(in.getFailed());
    case Kind::STATUS_QUERY: return StatusQuery{in.getStatusQuery()};
    case Kind::STATUS: return get(in.getStatus());
    case Kind::REPORT: return get(in.getReport(), in.getRevision());
    case Kind::DECODE: return get(in.getDecode());
    case Kind::ADMITTED: return get(in.getAdmitted());
    case Kind::RESERVED: return get(in.getReserved());
    case Kind::PREFILL: return get(in.getPrefill());
    case Kind::WORKER_GONE: return WorkerGone{in.getWorkerGone()};
    case Kind::TRANSFER_OPEN: return get(in.getTransferOpen());
    case Kind::TRANSFER_PIECE: return get(in.getTransferPiece());
    case Kind::TRANSFER_END: return get(in.getTransferEnd());
    case Kind::TRANSFERS_ALIVE: return TransfersAlive{get_all<TransferId>(in.getTransfersAlive())};
    case Kind::READ: return get(in.getRead());
    case Kind::SCORES: return get(in.getScores());
    case Kind::ROWS: return get(in.getRows());
    case Kind::TAKEN: return get(in.getTaken());
    case Kind::DESCRIBE: return Describe{in.getDescribe()};
    case Kind::DESCRIPTION: return get(in.getDescription());
    case Kind::HALT: return Halt{in.getHalt()};
    case Kind::HALTED: return Halted{in.getHalted()};
  }
  // clang-format on
  throw Unreadable("a message is of the unknown kind " + std::to_string(static_cast<int>(in.which())));
}

}  // namespace

Message decode(std::span<const std::byte> frame) {
  if (frame.empty() || frame.size() % sizeof(capnp::word) != 0 || frame.size() > kMaxMessageBytes) {
    throw Unreadable("a frame of " + std::to_string(frame.size()) + " bytes is no Replisome message");
  }
  // ZeroMQ hands out frames at any alignment, and Cap'n Proto reads whole words.
  auto words = kj::heapArray<capnp::word>(frame.size() / sizeof(capnp::word));
  std::memcpy(words.asBytes().begin(), frame.data(), frame.size());

  capnp::ReaderOptions options;
  // Each field is read once, so only pointers that share a target, to inflate the message, come near this.
  options.traversalLimitInWords = 2 * words.size();
  try {
    capnp::FlatArrayMessageReader reader(words, options);
    return get(reader.getRoot<schema::Envelope>());
  } catch (const kj::Exception& error) {
    throw Unreadable(std::string("a frame is no Replisome message: ") + error.getDescription().cStr());
  }
}

}  // namespace replisome::wire
