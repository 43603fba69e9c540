#include <capnp/message.h>
#include <capnp/serialize.h>
#include <kj/io.h>

#include <bit>

#include "schemas/codec.h"
#include "schemas/replisome.capnp.h"

namespace replisome::wire {
namespace {

static_assert(kProtocolVersion == schema::PROTOCOL_VERSION && kProtocolRevision == schema::PROTOCOL_REVISION);
static_assert(std::endian::native == std::endian::little, "arrays travel as they lie in memory");

using Out = schema::Envelope::Builder;

template <class Array>
capnp::Data::Reader as_data(const Array& values) {
  return {reinterpret_cast<const kj::byte*>(values.data()), std::span(values).size_bytes()};
}

void put_texts(capnp::List<capnp::Text>::Builder out, const std::vector<std::string>& in) {
  for (unsigned i = 0; i < out.size(); ++i) out.set(i, in[i]);
}

void put(schema::Request::Builder out, const Request& in) {
  out.setPrompt(as_data(in.prompt));
  out.setMaxNewTokens(in.max_new_tokens);
  out.setTemperature(in.temperature);
  if (in.top_k) out.getTopK().setValue(*in.top_k);
  out.setTopP(in.top_p);
  out.setMinP(in.min_p);
  out.setSeed(in.seed);
  auto stop = out.initStop(in.stop.size());
  for (unsigned i = 0; i < stop.size(); ++i) stop.set(i, as_data(in.stop[i]));
  out.setIgnoreEos(in.ignore_eos);
  out.setDnaOnly(in.dna_only);
  out.setKeepCase(in.keep_case);
  out.setReturnLogits(in.return_logits);
  out.setTopLogprobs(in.top_logprobs);
}

void put(schema::ReadRequest::Builder out, const ReadRequest& in) {
  out.setSequence(as_data(in.sequence));
  if (!in.token_ids.empty()) out.setTokenIds(as_data(in.token_ids));
  out.setKeepCase(in.keep_case);
  out.setPrependBos(in.prepend_bos);
  out.setLogprobs(in.logprobs);
  out.setBaseProbs(in.base_probs);
  put_texts(out.initLayers(in.layers.size()), in.layers);
  out.setPooling(static_cast<schema::Pooling>(in.pooling));
  out.setSharedPrefix(in.shared_prefix);
  out.setReturnTokenIds(in.return_token_ids);
}

void put(schema::Layer::Builder out, const Layer& in) {
  out.setName(in.name);
  out.setWidth(in.width);
}

void put(schema::Candidate::Builder out, const Candidate& in) {
  out.setId(in.id);
  out.setLogprob(in.logprob);
  out.setBytes(as_data(in.bytes));
}

void put(schema::Speculation::Builder out, const Speculation& in) {
  out.setDrafted(in.drafted);
  out.setAccepted(in.accepted);
  out.setRelaxed(in.relaxed);
}

void put(schema::Token::Builder out, const Token& in) {
  out.setRequest(in.request);
  out.setPosition(in.position);
  out.setId(in.id);
  out.setLogprob(in.logprob);
  out.setText(as_data(in.text));
  out.setFinish(static_cast<schema::Finish>(in.finish));
  if (!in.logits.empty()) out.setLogits(as_data(in.logits));
  out.setCachedTokens(in.cached_tokens);
  if (in.speculation) put(out.getSpeculation().initShare(), *in.speculation);
  if (in.candidates.empty()) return;
  auto candidates = out.initCandidates(in.candidates.size());
  for (unsigned i = 0; i < candidates.size(); ++i) put(candidates[i], in.candidates[i]);
}

void put(schema::Model::Builder out, const Model& in) {
  out.setName(in.name);
  out.setFingerprint(in.fingerprint);
  out.setPrecision(in.precision);
  out.setArithmetic(in.arithmetic);
  out.setFamily(in.family);
  out.setTokenPerBase(in.token_per_base);
}

void put(schema::Terms::Builder out, const Terms& in) {
  out.setTimeoutMs(in.timeout_ms);
  out.setTrace(in.trace);
  out.setGroup(in.group);
  out.setWindow(in.window);
  put(out.initPool(), in.pool);
  out.setWaitForWorker(in.wait_for_worker);
  out.setMayRefuse(in.may_refuse);
}

void put(schema::Delivered::Builder out, const Delivered& in) {
  if (!in.tokens.empty()) out.setTokens(as_data(in.tokens));
  out.setScores(in.scores);
  if (!in.rows.empty()) out.setRows(as_data(in.rows));
}

template <class Builder, class Order>
void put_order(Builder out, const Order& in) {
  out.setId(in.id);
  put(out.initRequest(), in.request);
  put(out.initTerms(), in.terms);
  put(out.initDelivered(), in.delivered);
}

void put(schema::Worker::Builder out, const Worker& in) {
  out.setId(in.id);
  out.setRole(static_cast<schema::Role>(in.role));
  out.setAddress(in.address);
  put(out.initModel(), in.model);
  out.setHealthy(in.healthy);
  out.setRunning(in.running);
  out.setWaiting(in.waiting);
  out.setPagesInUse(in.pages_in_use);
  out.setPages(in.pages);
  out.setSlotsInUse(in.slots_in_use);
  out.setSlots(in.slots);
  out.setPageBytes(in.page_bytes);
  out.setSlotBytes(in.slot_bytes);
  out.setPreemptions(in.preemptions);
  out.setHandoffs(in.handoffs);
  out.setHandoffBytes(in.handoff_bytes);
  out.setDraining(in.draining);
  put_texts(out.initLayerFormats(in.layer_formats.size()), in.layer_formats);
  out.setDrafter(in.drafter);
  out.setDrafterFingerprint(in.drafter_fingerprint);
}

void put(schema::TransferId::Builder out, const TransferId& in) {
  out.setLease(in.lease);
  out.setAttempt(in.attempt);
}

void put(schema::LayerState::Builder out, const LayerState& in) {
  out.setLayer(in.layer);
  out.setKind(in.kind);
}

template <class List, class Item>
void put_all(List out, const std::vector<Item>& in) {
  for (unsigned i = 0; i < out.size(); ++i) put(out[i], in[i]);
}

void put(Out out, const Refused& in) { out.setRefused(in.reason); }
void put(Out out, const Heartbeat&) { out.setHeartbeat(); }
void put(Out out, const Describe& in) { out.setDescribe(in.id); }
void put(Out out, const Goodbye&) { out.setGoodbye(); }
void put(Out out, const Cancel& in) { out.setCancel(in.request); }
void put(Out out, const Halt& in) { out.setHalt(in.request); }
void put(Out out, const Halted& in) { out.setHalted(in.request); }
void put(Out out, const Generate& in) { put_order(out.initGenerate(), in); }
void put(Out out, const Read& in) { put_order(out.initRead(), in); }
void put(Out out, const Tokens& in) { put_all(out.initTokens(in.tokens.size()), in.tokens); }
void put(Out out, const StatusQuery& in) { out.setStatusQuery(in.query); }
void put(Out out, const WorkerGone& in) { out.setWorkerGone(in.worker); }
void put(Out out, const TransfersAlive& in) { put_all(out.initTransfersAlive(in.transfers.size()), in.transfers); }

void put(Out envelope, const Welcome& in) {
  envelope.setRevision(in.revision);
  envelope.setWelcome(in.session);
  auto out = envelope.initStanding();
  out.setUnready(in.unready);
  out.setDraining(in.draining);
  out.setIssued(in.issued);
}

void put(Out envelope, const Finished& in) {
  auto out = envelope.initFinished();
  out.setRequest(in.request);
  out.setReason(static_cast<schema::Finish>(in.reason));
  out.setPromptTokens(in.prompt_tokens);
  out.setCompletionTokens(in.completion_tokens);
  out.setHandedOff(in.handed_off);
  put(out.initModel(), in.model);
  out.setCachedTokens(in.cached_tokens);
  if (!in.token_ids.empty()) out.setTokenIds(as_data(in.token_ids));
}

void put(Out envelope, const Scores& in) {
  auto out = envelope.initScores();
  out.setRequest(in.request);
  out.setFirstPosition(in.first_position);
  out.setLogprobs(as_data(in.logprobs));
  if (!in.base_probs.empty()) out.setBaseProbs(as_data(in.base_probs));
}

void put(Out envelope, const Rows& in) {
  auto out = envelope.initRows();
  out.setRequest(in.request);
  out.setLayer(in.layer);
  out.setFirstRow(in.first_row);
  out.setWidth(in.width);
  out.setValues(as_data(in.values));
}

void put(Out envelope, const Taken& in) {
  auto out = envelope.initTaken();
  out.setRequest(in.request);
  out.setMessages(in.messages);
}

void put(Out envelope, const Description& in) {
  auto out = envelope.initDescription();
  out.setRequest(in.request);
  put(out.initModel(), in.model);
  out.setContext(in.context);
  out.setVocabulary(in.vocabulary);
  put_all(out.initLayers(in.layers.size()), in.layers);
  put_texts(out.initLayerFormats(in.layer_formats.size()), in.layer_formats);
  out.setPromptStart(in.prompt_start);
  out.setDrafter(in.drafter);
}

void put(Out envelope, const Failed& in) {
  auto out = envelope.initFailed();
  out.setRequest(in.request);
  out.setFault(static_cast<schema::Fault>(in.fault));
  out.setMessage(in.message);
}

void put(Out envelope, const Status& in) {
  auto out = envelope.initStatus();
  out.setQuery(in.query);
  put_all(out.initWorkers(in.workers.size()), in.workers);
}

void put(Out envelope, const Report& in) {
  auto out = envelope.initReport();
  out.setQuery(in.query);
  put(out.initWorker(), in.worker);
  out.setJobsOfOthers(in.jobs_of_others);
  out.setKeepsPrefixes(in.keeps_prefixes);
  out.setProgress(in.progress);
  out.setWorking(in.working);
  out.setSeen(in.seen);
  if (!in.tasks.empty()) out.setTasks(as_data(in.tasks));
  envelope.setRevision(in.revision);
}

void put(Out envelope, const Decode& in) {
  auto out = envelope.initDecode();
  put_order(out, in);
  out.setAttempt(in.attempt);
  out.setMayHandOff(in.may_hand_off);
  out.setMoves(in.moves);
}

void put(Out envelope, const Admitted& in) {
  auto out = envelope.initAdmitted();
  out.setRequest(in.request);
  out.setPromptTokens(in.prompt_tokens);
  put(out.initModel(), in.model);
}

void put(Out envelope, const Reserved& in) {
  auto out = envelope.initReserved();
  out.setRequest(in.request);
  put(out.initTransfer(), in.transfer);
}

void put(Out envelope, const Prefill& in) {
  auto out = envelope.initPrefill();
  put_order(out, in);
  put(out.initTransfer(), in.transfer);
  out.setDecodeWorker(in.decode_worker);
  out.setDecodeAddress(in.decode_address);
  out.setHalted(in.halted);
  out.setReceiversDrafter(in.receivers_drafter);
}

void put(Out envelope, const TransferOpen& in) {
  auto out = envelope.initTransferOpen();
  put(out.initTransfer(), in.transfer);
  out.setFingerprint(in.fingerprint);
  out.setPrecision(in.precision);
  out.setLayoutVersion(in.layout_version);
  out.setTokens(in.tokens);
  out.setPromptHash(in.prompt_hash);
  out.setDrafter(in.drafter);
  put_all(out.initLayers(in.layers.size()), in.layers);
}

void put(Out envelope, const TransferPiece& in) {
  auto out = envelope.initTransferPiece();
  put(out.initTransfer(), in.transfer);
  put(out.initState(), in.state);
  out.setFirstToken(in.first_token);
  out.setTokens(in.tokens);
  out.setChecksum(in.checksum);
}

void put(Out envelope, const TransferEnd& in) {
  auto out = envelope.initTransferEnd();
  put(out.initTransfer(), in.transfer);
  out.setStripe(in.stripe);
  out.setStripes(in.stripes);
  out.setFirstToken(in.first_token);
  out.setFirstLogprob(in.first_logprob);
  if (!in.first_logits.empty()) out.setFirstLogits(as_data(in.first_logits));
  out.setCachedTokens(in.cached_tokens);
}

}  // namespace

std::string encode(const Message& message) {
  constexpr unsigned kFirstSegmentWords = 64;  // most messages are a few tokens
  capnp::MallocMessageBuilder builder(kFirstSegmentWords);
  auto envelope = builder.initRoot<schema::Envelope>();
  envelope.setVersion(kProtocolVersion);
  std::visit([&](const auto& body) { put(envelope, body); }, message);

  std::string frame(capnp::computeSerializedSizeInWords(builder) * sizeof(capnp::word), '\0');
  kj::ArrayOutputStream stream({reinterpret_cast<kj::byte*>(frame.data()), frame.size()});
  capnp::writeMessage(stream, builder);
  return frame;
}

}  // namespace replisome::wire
