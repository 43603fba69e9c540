@0xc27c805736479871;
# Every message between Replisome's processes. Each travels as one ZeroMQ frame that holds an unpacked Envelope, in
# Cap'n Proto's standard stream framing. docs/cluster.md tells who sends what, and when.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("replisome::schema");

const protocolVersion :UInt32 = 1;

struct Envelope {
  version @0 :UInt32;  # stays first in every version, so that any two can name their mismatch

  union {
    refused @1 :Text;    # the last message could not be taken, and why
    heartbeat @2 :Void;  # client to coordinator; the first opens a session
    welcome @3 :UInt64;  # coordinator to all, each heartbeat: the session. When it changes, the old one's work is gone
    goodbye @4 :Void;

    generate @5 :Generate;   # client to coordinator
    cancel @6 :UInt64;       # a request; it gets no answer
    tokens @7 :List(Token);  # decode worker to coordinator to client
    finished @8 :Finished;   # coordinator to client, after the last token
    failed @9 :Failed;
    statusQuery @10 :UInt64;  # a number that the answer repeats: a client gets a status, a coordinator a report
    status @11 :Status;

    report @12 :Report;      # worker to coordinator, each heartbeat; the first registers it
    decode @13 :Decode;      # coordinator to decode worker
    admitted @14 :Admitted;  # its answer, before any token
    reserved @15 :Reserved;  # decode worker to coordinator: there is room for the prompt's state
    prefill @16 :Prefill;    # coordinator to prefill worker
    workerGone @17 :UInt64;  # coordinator to prefill workers: close the sockets to this decode worker

    # Prefill worker to decode worker. Each stripe (connection) carries an open, some pieces and an end.
    transferOpen @18 :TransferOpen;
    transferPiece @19 :TransferPiece;  # a second frame holds the bytes
    transferEnd @20 :TransferEnd;
    transfersAlive @21 :List(TransferId);  # each heartbeat, on a connection of its own; renews the leases
  }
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
}

struct Generate {
  id @0 :UInt64;  # the client's choice, unique among its live requests
  request @1 :Request;
}

enum Finish {
  none @0;
  length @1;
  stop @2;
}

struct Token {
  request @0 :UInt64;
  position @1 :Int64;  # absolute: the first new token is at the prompt's length
  id @2 :Int32;
  logprob @3 :Float32;
  text @4 :Data;  # UTF-8, which may hold a zero byte
  finish @5 :Finish;
}

struct Model {
  name @0 :Text;
  fingerprint @1 :Text;
  precision @2 :Text;
  arithmetic @3 :Text;
}

struct Finished {
  request @0 :UInt64;
  reason @1 :Finish;
  promptTokens @2 :Int64;
  completionTokens @3 :Int64;
  handedOff @4 :Bool;
  model @5 :Model;
}

enum Fault {
  invalidRequest @0;
  unavailable @1;
  overloaded @2;
  workerFailure @3;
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
}

struct Status {
  query @0 :UInt64;
  workers @1 :List(Worker);
}

struct Report {
  query @0 :UInt64;  # the status query that it answers, or 0
  worker @1 :Worker;
  jobsOfOthers @2 :UInt32;  # what other coordinators have given it
}

struct Decode {
  id @0 :UInt64;  # the coordinator's name for the request
  attempt @1 :UInt32;  # a later attempt replaces an earlier one
  mayHandOff @2 :Bool;  # the pool has a prefill worker
  request @3 :Request;
}

struct Admitted {
  request @0 :UInt64;
  promptTokens @1 :Int64;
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
}

struct LayerState {
  layer @0 :UInt32;
  kind @1 :UInt16;  # the state layout's number, which the receiving engine checks
}

struct TransferOpen {
  transfer @0 :TransferId;
  fingerprint @1 :Text;
  precision @2 :Text;
  layoutVersion @3 :UInt32;
  tokens @4 :UInt32;
  promptHash @5 :UInt64;
  layers @6 :List(LayerState);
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
}
