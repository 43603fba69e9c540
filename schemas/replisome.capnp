@0xc27c805736479871;
# Every message between Replisome's processes. Each travels as one ZeroMQ frame that holds an unpacked Envelope, in
# Cap'n Proto's standard stream framing. docs/cluster.md tells who sends what, and when.
# An array in a Data field is raw little-endian values, such as `numpy.frombuffer(field, "<f4")` views.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("replisome::schema");

const protocolVersion :UInt32 = 1;
# Peers of different revisions work together: nobody is sent a request from a revision later than its own.
# Revision 1 adds read, describe and returnLogits; 2 adds terms, delivered, standing, halt and a report's tasks;
# 3 adds models of other families and precisions, topLogprobs and returnTokenIds;
# 4 adds drafters, their state, and each token's speculation.
const protocolRevision :UInt32 = 4;

struct Envelope {
  version @0 :UInt32;  # stays first in every version, so that any two can name their mismatch
  revision @22 :UInt32;  # of the sender, beside a welcome or a report
  standing @29 :Standing;  # beside a welcome

  union {
    refused @1 :Text;    # the last message could not be taken, and why
    heartbeat @2 :Void;  # client to coordinator; the first opens a session
    welcome @3 :UInt64;  # coordinator to all, each heartbeat: the session. When it changes, the old one's work is gone
    goodbye @4 :Void;

    generate @5 :Generate;   # client to coordinator
    cancel @6 :UInt64;       # a request; it gets no answer
    tokens @7 :List(Token);  # decode worker to coordinator to client
    finished @8 :Finished;   # coordinator to client, after the last token; also a reading's end, from its worker
    failed @9 :Failed;
    statusQuery @10 :UInt64;  # a number that the answer repeats: a client gets a status, a coordinator a report
    status @11 :Status;

    report @12 :Report;      # worker to coordinator, each heartbeat; the first registers it
    decode @13 :Decode;      # coordinator to decode worker
    admitted @14 :Admitted;  # its answer, before any token; also coordinator to client, before any part
    reserved @15 :Reserved;  # decode worker to coordinator: there is room for the prompt's state
    prefill @16 :Prefill;    # coordinator to prefill worker
    workerGone @17 :UInt64;  # coordinator to prefill workers: close the sockets to this decode worker
    halt @30 :UInt64;        # coordinator to a draining decode worker: stop this request, and keep its state
    halted @31 :UInt64;      # its answer, after the request's last token there

    # Prefill worker to decode worker. Each stripe (connection) carries an open, some pieces and an end.
    transferOpen @18 :TransferOpen;
    transferPiece @19 :TransferPiece;  # a second frame holds the bytes
    transferEnd @20 :TransferEnd;
    transfersAlive @21 :List(TransferId);  # each heartbeat, on a connection of its own; renews the leases

    # Between a client and a worker, through the coordinator, which changes only the request's id.
    read @23 :Read;
    scores @24 :Scores;
    rows @25 :Rows;
    taken @26 :Taken;
    describe @27 :UInt64;  # a request's id; the answer is a description, or failed
    description @28 :Description;
  }
}

struct Standing {
  unready @0 :Bool;   # the coordinator has no decode worker
  draining @1 :Bool;  # it will soon exit, so clients should move to another
  issued @2 :UInt64;  # to a worker: every order with a lower id was sent before this
}

struct Terms {
  # How a request is to be served. None of it changes a result. Zero or empty is "none".
  timeoutMs @0 :UInt64;  # from its arrival at the coordinator to its end
  trace @1 :Text;        # its id in the logs, at most 128 bytes; without one the coordinator makes one up
  group @2 :UInt64;      # a client's requests of one group take turns, as one, with all other clients and groups
  window @3 :UInt32;     # a generation pauses this many tokens ahead of those that were taken
  pool @4 :Model;        # the fingerprint and precision that must answer, and the arithmetic to prefer
  waitForWorker @5 :Bool;  # wait even at a coordinator that has never had a suitable worker
  mayRefuse @6 :Bool;      # to a worker: it may answer overloaded
}

struct Delivered {
  # What the client has of the answer from an earlier attempt. Only the rest is sent.
  tokens @0 :Data;   # int32: a generation's new tokens
  scores @1 :Int64;  # how many positions a reading has scored
  rows @2 :Data;     # int64 [layer]: how many rows of each of the request's layers
}

struct Request {
  prompt @0 :Data;
  maxNewTokens @1 :Int64 = 100;
  temperature @2 :Float64 = 1;
  topK :union {
    modelDefault @3 :Void;
    value @4 :Int64;
  }
  topP @5 :Float64;
  minP @6 :Float64;
  seed @7 :UInt64;
  stop @8 :List(Data);
  ignoreEos @9 :Bool;
  dnaOnly @10 :Bool;
  keepCase @11 :Bool;
  returnLogits @12 :Bool;
  topLogprobs @13 :Int64;  # how many of the likeliest candidates each token names, at most 20
}

struct Generate {
  id @0 :UInt64;  # the client's choice, unique among its live requests
  request @1 :Request;
  terms @2 :Terms;
  delivered @3 :Delivered;
}

enum Finish {
  none @0;
  length @1;
  stop @2;
}

struct Candidate {
  id @0 :Int32;
  logprob @1 :Float32;
  bytes @2 :Data;  # that it would add to the text, perhaps a part of a character; none for a special token
}

struct Speculation {
  # One token's share of the drafts that were checked. A request's counts are the sums over its tokens.
  drafted @0 :Int32;   # 1 if it was accepted; else how many drafted tokens its step rejected
  accepted @1 :Int32;  # 1 if it was drafted, and then its step has a further token unless the answer ends; else 0
  relaxed @2 :Bool;    # its worker accepts drafts that change the output
}

struct Token {
  request @0 :UInt64;
  position @1 :Int64;  # absolute: the first new token is at the number of the prompt's tokens
  id @2 :Int32;
  logprob @3 :Float32;
  text @4 :Data;  # UTF-8, which may hold a zero byte
  finish @5 :Finish;
  logits @6 :Data;  # float32 [id], that it was drawn from, if the request asked
  cachedTokens @7 :Int64;  # for the coordinator, which puts the largest in finished
  candidates @8 :List(Candidate);  # if the request asked: the likeliest first, and last this token if it is not one
  speculation :union {
    none @9 :Void;  # its worker has no drafter
    share @10 :Speculation;
  }
}

struct Model {
  name @0 :Text;
  fingerprint @1 :Text;
  precision @2 :Text;
  arithmetic @3 :Text;
  # Earlier revisions know only Evo 2, so these default to its values.
  family @4 :Text = "evo2";
  tokenPerBase @5 :Bool = true;  # each base of a sequence is one token, so positions in both agree
}

struct Finished {
  request @0 :UInt64;
  reason @1 :Finish;  # none for a reading
  promptTokens @2 :Int64;  # or a reading's tokens, with its BOS
  completionTokens @3 :Int64;
  handedOff @4 :Bool;
  model @5 :Model;
  cachedTokens @6 :Int64;  # of the prompt, that no worker had to compute
  tokenIds @7 :Data;  # int32: a reading's tokens, with its BOS, if the request asked
}

enum Pooling {
  mean @0;
  last @1;
  none @2;
}

struct ReadRequest {
  # One pass over a given sequence that samples nothing. It yields scores, layers' outputs, or both.
  sequence @0 :Data;
  tokenIds @1 :Data;  # int32, in place of the sequence
  keepCase @2 :Bool;
  prependBos @3 :Bool;  # positions and rows then count from the BOS
  logprobs @4 :Bool;
  baseProbs @5 :Bool;  # implies logprobs
  layers @6 :List(Text);  # of the description's
  pooling @7 :Pooling;
  sharedPrefix @8 :Int64;  # a hint: other requests begin with this many of the sequence's first bytes or ids
  returnTokenIds @9 :Bool;
}

struct Read {
  id @0 :UInt64;  # unique among the sender's live requests of every kind
  request @1 :ReadRequest;
  terms @2 :Terms;
  delivered @3 :Delivered;
}

struct Scores {
  # Of consecutive positions. A reading's come in order, and cover every position but 0.
  request @0 :UInt64;
  firstPosition @1 :Int64;
  logprobs @2 :Data;   # float32 [position], of the token that is there
  baseProbs @3 :Data;  # float32 [position][A, C, G, T, entropy in nats], if the request asked
}

struct Rows {
  # Consecutive rows of one layer's output. Each layer's come in order from row 0; a pooled layer has only that row.
  request @0 :UInt64;
  layer @1 :UInt32;  # its index in the request's layers
  firstRow @2 :Int64;
  width @3 :Int64;
  values @4 :Data;  # float32 [row][width]
}

struct Taken {
  # A reading without pooling pauses while more than 32 MiB of its rows have not been taken.
  request @0 :UInt64;
  messages @1 :UInt64;  # how many of its rows messages the client's user has taken, over all layers, since its start
  # For a generation with a window: how many of its tokens, counting those that were delivered before.
}

struct Layer {
  name @0 :Text;
  width @1 :Int64;
}

struct Description {
  request @0 :UInt64;
  model @1 :Model;
  context @2 :Int64;  # in tokens
  vocabulary @3 :Int64;
  layers @4 :List(Layer);  # in the order of the pass
  layerFormats @5 :List(Text);  # as for a worker
  promptStart @6 :Int64;  # how many tokens, such as a BOS, go before those of a prompt's text
  drafter @7 :Text;  # as for a worker
}

enum Fault {
  invalidRequest @0;
  unavailable @1;
  overloaded @2;
  workerFailure @3;
  deadlineExceeded @4;
}

struct Failed {
  request @0 :UInt64;
  fault @1 :Fault;
  message @2 :Text;
}

enum Role {
  prefill @0;
  decode @1;
}

struct Worker {
  id @0 :UInt64;  # drawn at its start, so a new process at an old address is a new worker
  role @1 :Role;
  address @2 :Text;
  model @3 :Model;
  healthy @4 :Bool;
  running @5 :Int64;
  waiting @6 :Int64;
  pagesInUse @7 :Int64;
  pages @8 :Int64;
  slotsInUse @9 :Int64;
  slots @10 :Int64;
  pageBytes @11 :UInt64;
  slotBytes @12 :UInt64;
  preemptions @13 :UInt64;
  handoffs @14 :UInt64;
  handoffBytes @15 :UInt64;
  draining @16 :Bool;  # it takes no new work, and exits when it has none
  layerFormats @17 :List(Text);  # what each block's products run in, such as "bf16" or "nvfp4"
  drafter @18 :Text;  # such as "ngram" or "mtp demo-head"; empty if it has none
  drafterFingerprint @19 :Text;  # empty unless the drafter has state, which only a like drafter can use
}

struct Status {
  query @0 :UInt64;
  workers @1 :List(Worker);
}

struct Report {
  query @0 :UInt64;  # the status query that it answers, or 0
  worker @1 :Worker;
  jobsOfOthers @2 :UInt32;  # what other coordinators have given it
  keepsPrefixes @3 :Bool;  # it has a prefix cache
  progress @4 :UInt64;  # operations that its engine has completed
  working @5 :Bool;     # its engine is inside a step, so progress must grow
  seen @6 :UInt64;      # the latest standing's issued
  tasks @7 :Data;       # uint64 [task][id, parts sent], of this coordinator; a part is a token, scores or rows
}

struct Decode {
  id @0 :UInt64;  # the coordinator's name for this attempt at the request
  attempt @1 :UInt32;  # a later attempt replaces an earlier one
  mayHandOff @2 :Bool;  # the pool has a prefill worker
  request @3 :Request;
  terms @4 :Terms;
  delivered @5 :Delivered;
  moves @6 :Bool;  # another decode worker holds its state, so reserve room however short it is
}

struct Admitted {
  request @0 :UInt64;
  promptTokens @1 :Int64;  # 0 for a reading
  model @2 :Model;         # to a client: the pool in which to resume
}

struct TransferId {
  lease @0 :UInt64;  # the decode worker's name for its reservation, never used again
  attempt @1 :UInt32;
}

struct Reserved {
  request @0 :UInt64;
  transfer @1 :TransferId;
}

struct Prefill {
  id @0 :UInt64;
  transfer @1 :TransferId;
  decodeWorker @2 :UInt64;
  decodeAddress @3 :Text;
  request @4 :Request;
  terms @5 :Terms;
  delivered @6 :Delivered;
  halted @7 :UInt64;  # to a decode worker: the halted request whose state to send, which then has this id
  receiversDrafter @8 :Text;  # the decode worker's drafterFingerprint
}

struct LayerState {
  layer @0 :UInt32;
  kind @1 :UInt16;  # the state layout's number, such as 4 for FP8 KV pages, which the receiving engine checks
}

struct TransferOpen {
  transfer @0 :TransferId;
  fingerprint @1 :Text;
  precision @2 :Text;
  layoutVersion @3 :UInt32;
  tokens @4 :UInt32;
  promptHash @5 :UInt64;
  layers @6 :List(LayerState);
  drafter @7 :Text;  # the fingerprint of the drafter whose layers follow the model's; empty if none do
}

struct TransferPiece {
  transfer @0 :TransferId;
  state @1 :LayerState;
  firstToken @2 :UInt32;
  tokens @3 :UInt32;
  checksum @4 :UInt64;  # XXH3-64 of the bytes, seeded with layer << 48 ^ kind << 32 ^ firstToken
}

struct TransferEnd {
  transfer @0 :TransferId;
  stripe @1 :UInt16;
  stripes @2 :UInt16;
  firstToken @3 :Int32;  # sampled by the prefill worker, emitted by the decode worker
  firstLogprob @4 :Float32;
  firstLogits @5 :Data;  # float32 [id], if the request asked
  cachedTokens @6 :Int64;  # of the prompt, that the prefill worker did not have to compute
}
