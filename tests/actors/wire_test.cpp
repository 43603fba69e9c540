// Frames and sockets, met with plain ZeroMQ and Cap'n Proto as a client in another language would.
#include <random>

#include "actors/handoff/sockets.h"
#include "actors/handoff/state_sender.h"
#include "tests/actors/every_kind.h"
#include "tests/actors/plain_socket.h"
#include "tests/actors/puppet.h"

namespace replisome::test {
namespace {

using actors::Role;
using Wire = ClusterTest;

std::string garbage(std::mt19937& random) {
  static const std::vector<wire::Message> kKinds = every_kind();
  std::string frame = wire::encode(kKinds[random() % kKinds.size()]);
  if (random() % 4 == 0) frame.resize(random() % (2 * frame.size()));
  for (size_t flips = random() % 6; flips > 0 && !frame.empty(); --flips) {
    frame[random() % frame.size()] = static_cast<char>(random());
  }
  return frame;
}

TEST(Codec, EveryKindSurvivesAtAnyAlignment) {
  ASSERT_EQ(every_kind().size(), std::variant_size_v<wire::Message>);
  for (const wire::Message& message : every_kind()) {
    const std::string frame = wire::encode(message);
    for (size_t offset = 0; offset < 8; ++offset) {
      const std::string shifted = std::string(offset, ' ') + frame;
      const wire::Message read = decode_text(std::string_view(shifted).substr(offset));
      EXPECT_EQ(read.index(), message.index());
      EXPECT_EQ(wire::encode(read), frame) << message.index();
    }
  }
}

std::string text_of(const wire::Message& message) {
  const std::string frame = wire::encode(message);
  auto words = kj::heapArray<capnp::word>(frame.size() / sizeof(capnp::word));
  std::copy(frame.begin(), frame.end(), words.asChars().begin());
  capnp::FlatArrayMessageReader reader(words);
  return std::string(kj::str(reader.getRoot<schema::Envelope>()).cStr());
}

// With the test above, which holds the decoder to the encoder, these hold both to the schema.
TEST(Codec, RevisionFourIsWrittenAsTheSchemaSays) {
  const std::vector<std::pair<wire::Message, std::string>> fields = {
      {wire::Tokens{{{.speculation = {{3, 1, true}}}}}, "(share = (drafted = 3, accepted = 1, relaxed = true))"},
      {wire::Tokens{{{.id = 1}}}, "speculation = (none = void)"},
      {wire::Report{.worker = {.drafter = "a", .drafter_fingerprint = "b"}},
       R"(drafter = "a", drafterFingerprint = "b")"},
      {wire::Description{.drafter = "a"}, R"(drafter = "a")"},
      {wire::Prefill{.receivers_drafter = "b"}, R"(receiversDrafter = "b")"},
      {wire::TransferOpen{.drafter = "b"}, R"(drafter = "b")"}};
  for (const auto& [message, field] : fields) EXPECT_THAT(text_of(message), HasSubstr(field));
}

TEST(Codec, RevisionThreeIsWrittenAsTheSchemaSays) {
  const std::vector<std::pair<wire::Message, std::string>> fields = {
      {wire::Generate{.request = {.top_logprobs = 3}}, "topLogprobs = 3"},
      {wire::Tokens{{{.candidates = {{3, -4, "x"}}}}}, R"(candidates = [(id = 3, logprob = -4, bytes = "x")])"},
      {wire::Read{.request = {.return_token_ids = true}}, "returnTokenIds = true"},
      {wire::Finished{.token_ids = {0x44434241}}, R"(tokenIds = "ABCD")"},
      {wire::Description{.layer_formats = {"a", "b"}, .prompt_start = 3},
       R"(layerFormats = ["a", "b"], promptStart = 3)"},
      {wire::Report{.worker = {.layer_formats = {"a", "b"}}}, R"(layerFormats = ["a", "b"])"}};
  for (const auto& [message, field] : fields) EXPECT_THAT(text_of(message), HasSubstr(field));
}

TEST(Codec, AModelOfAnEarlierRevisionIsEvo2) {
  const std::string frame = frame_of([](auto out) { out.initDescription().initModel().setName("old"); });
  const wire::Model model = std::get<wire::Description>(decode_text(frame)).model;
  EXPECT_EQ(model.family, "evo2");
  EXPECT_TRUE(model.token_per_base);
}

TEST(Codec, RevisionTwoIsWrittenAsTheSchemaSays) {
  const wire::Terms terms{21, "t", 22, 23, {"n", "f", "p", "a", "l", false}, true, false};
  const wire::Delivered delivered{{0x44434241}, 26, {0x4847464544434241}};
  const std::string pool =
      R"((name = "n", fingerprint = "f", precision = "p", arithmetic = "a", family = "l", tokenPerBase = false))";
  for (const wire::Message& order : std::vector<wire::Message>{wire::Generate{.terms = terms, .delivered = delivered},
                                                               wire::Read{.terms = terms, .delivered = delivered},
                                                               wire::Decode{.terms = terms, .delivered = delivered},
                                                               wire::Prefill{.terms = terms, .delivered = delivered}}) {
    EXPECT_THAT(text_of(order), HasSubstr(R"(terms = (timeoutMs = 21, trace = "t", group = 22, window = 23, pool = )" +
                                          pool + ", waitForWorker = true, mayRefuse = false)"));
    EXPECT_THAT(text_of(order), HasSubstr(R"(delivered = (tokens = "ABCD", scores = 26, rows = "ABCDEFGH"))"));
  }
  const std::vector<std::pair<wire::Message, std::string>> fields = {
      {wire::Welcome{.unready = true, .issued = 3}, "standing = (unready = true, draining = false, issued = 3)"},
      {wire::Welcome{.draining = true}, "unready = false, draining = true"},
      {wire::Report{.progress = 3, .working = true, .seen = 4}, "progress = 3, working = true, seen = 4"},
      {wire::Report{.tasks = {{0x4141414141414141, 0x4242424242424242}}}, R"(tasks = "AAAAAAAABBBBBBBB")"},
      {wire::Report{.worker = {.draining = true}}, "draining = true"},
      {wire::Decode{.terms = {.may_refuse = true}}, "mayRefuse = true"},
      {wire::Decode{.moves = true}, "moves = true"},
      {wire::Prefill{.halted = 3}, "halted = 3"},
      {wire::Admitted{.model = terms.pool}, "model = " + pool},
      {wire::Failed{.fault = wire::Fault::kDeadlineExceeded}, "fault = deadlineExceeded"},
      {wire::Halt{3}, "halt = 3"},
      {wire::Halted{3}, "halted = 3"}};
  for (const auto& [message, field] : fields) EXPECT_THAT(text_of(message), HasSubstr(field));
}

TEST(Codec, RevisionTwoHasLimits) {
  const auto expect_refused = [](const std::string& frame, const char* reason) {
    EXPECT_THAT([&] { decode_text(frame); }, ::testing::ThrowsMessage<wire::Unreadable>(HasSubstr(reason)));
  };
  wire::Read read{
      .terms = {.pool = {.name = std::string(4096, 'n'), .arithmetic = std::string(4096, 'a'), .family = ""}},
      .delivered = {.rows = std::vector<int64_t>(65536)}};
  EXPECT_NO_THROW(decode_text(wire::encode(read)));
  read.delivered.rows.push_back(0);
  expect_refused(wire::encode(read), "65537 items");
  read.terms.pool.precision = "p";
  expect_refused(wire::encode(read), "model in 8193 bytes");
  expect_refused(frame_of([](auto out) { out.initGenerate().initDelivered().initTokens(6); }), "6 bytes");
  expect_refused(frame_of([](auto out) { out.initRead().initDelivered().initRows(12); }), "12 bytes");
  expect_refused(frame_of([](auto out) { out.initReport().initTasks(24); }), "24 bytes");
}

TEST(Codec, FieldsLeftOutHaveTheDocumentedDefaults) {
  const wire::Request request =
      std::get<wire::Generate>(decode_text(frame_of([](auto envelope) { envelope.initGenerate(); }))).request;
  EXPECT_EQ(request.max_new_tokens, 100);
  EXPECT_EQ(request.temperature, 1);
  EXPECT_FALSE(request.top_k);
}

TEST(Codec, ArraysAreRawLittleEndianValues) {
  const std::string values("\x00\x00\x80\x3f\x00\x00\x20\xc0", 8);
  const auto rows_of = [](std::string_view bytes) {
    return decode_text(frame_of([&](schema::Envelope::Builder envelope) {
      envelope.initRows().setValues({reinterpret_cast<const kj::byte*>(bytes.data()), bytes.size()});
    }));
  };
  EXPECT_EQ(std::get<wire::Rows>(rows_of(values)).values, (std::vector<float>{1, -2.5}));
  EXPECT_THAT(wire::encode(wire::Rows{.values = {1, -2.5}}), HasSubstr(values));
  EXPECT_THAT([&] { rows_of(values.substr(1)); }, ::testing::ThrowsMessage<wire::Unreadable>(HasSubstr("7 bytes")));
}

TEST(Codec, GarbageIsReadOrRefusedAndNothingElse) {
  std::mt19937 random(1);
  int refused = 0;
  constexpr int kFrames = 20000;
  for (int i = 0; i < kFrames; ++i) {
    try {
      decode_text(garbage(random));
    } catch (const wire::Unreadable&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, kFrames / 10);
  EXPECT_LT(refused, kFrames);
  EXPECT_THAT([] { decode_text(frame_of([](auto envelope) { envelope.initTokens(70000); })); },
              ::testing::ThrowsMessage<wire::Unreadable>(HasSubstr("70000 items")));
}

TEST(Addresses, AreReadOrRefusedByName) {
  for (const char* good : {"127.0.0.1:7410", "[::1]:0", "[fe80::1%eth0]:1", "my-host.svc_1.local:65535"}) {
    EXPECT_EQ(wire::Address::parse(good).text(), good);
  }
  for (const char* bad : {"", "host", ":1", "host:", "host:-1", "host:65536", "host:1x", "::1:7410", "[::1]",
                          "[host]:1", "a;b:1", "*:1", "http://host:1", "a b:1"}) {
    EXPECT_THAT([&] { wire::Address::parse(bad); },
                ::testing::ThrowsMessage<std::invalid_argument>(HasSubstr("'" + std::string(bad) + "'")));
  }
}

TEST_F(Wire, AnotherProtocolVersionIsRefusedByName) {
  const std::string newer = frame_of([](auto envelope) { envelope.setHeartbeat(); }, 2);
  const char* mismatch = "protocol version 2 reached a program that speaks version 1";
  start_coordinator();
  PlainSocket client(address);
  client.send(newer);
  EXPECT_THAT(std::get<wire::Refused>(decode_text(client.receive())).reason, HasSubstr(mismatch));

  PlainSocket server(zmq::socket_type::router);
  address = server.listen();
  std::thread answering([&] {
    server.send(server.receive(), true);
    server.send(newer);
  });
  EXPECT_THAT(error_of([&] { connect(); }), Is(ErrorCode::kUnavailable, mismatch));
  answering.join();
}

TEST_F(Wire, GarbageAtEveryPortHarmsNoRequest) {
  start_coordinator();
  const RunningWorker prefill = start(Role::kPrefill);
  const RunningWorker decode = start(Role::kDecode);
  Client client = connect();
  std::vector<Stream> streams;
  for (uint32_t i = 0; i < 4; ++i) streams.push_back(client.stream(request_of(2000, 300, i)));
  client.status();  // they are routed now, so none goes to a worker that the garbage happens to describe

  std::mt19937 random(2);
  for (const std::string& target : {address, prefill.node->address(), decode.node->address()}) {
    PlainSocket oversized(target);
    oversized.send(std::string(engine::kMaxPieceBytes + 1, 'x'));
    PlainSocket stranger(target);
    for (int i = 0; i < 1000; ++i) stranger.send(garbage(random), random() % 8 == 0);
    stranger.send("");
    EXPECT_NO_THROW(decode_text(stranger.receive()));
    expect_right_answer(streams.back().result(), request_of(2000, 300, streams.size() - 1));
    streams.pop_back();
  }
  wait_until("the strangers are gone", [&] { return client.status().workers.size() == 2; });
  expect_right_answer(streams[0].result(), request_of(2000, 300, 0));
  expect_right_answer(client.generate(request_of(100, 5)), request_of(100, 5));
  wait_until_idle(*decode.engine);
}

TEST(Sockets, StateForAPeerWithFullQueuesIsReleasedWhileOthersFlow) {
  PlainSocket stopped(zmq::socket_type::router);
  const wire::Address stopped_address = wire::Address::parse(stopped.listen());
  Puppet healthy;
  wire::Switchboard network(actors::make_handoff_context(), actors::handoff_socket_options({"127.0.0.1", 0}));
  network.start([](const wire::NetworkEvent&) {});
  actors::StateSender sender(network, {kHeartbeat, 4 * kHeartbeat});

  const auto room = std::make_shared<std::vector<std::byte>>(size_t{1} << 20);
  sender.begin(1, {1, 1}, 1, stopped_address);
  for (int i = 0; i < 200; ++i) sender.send(1, {{}, *room, room});
  sender.finish(1, {});
  wait_until("some state has left", [&] { return room.use_count() < 201; });

  sender.begin(2, {2, 1}, 2, wire::Address::parse(healthy.address()));
  sender.finish(2, {65, -1});
  EXPECT_EQ(healthy.await<wire::TransferEnd>().first_token, 65);
  EXPECT_GT(room.use_count(), 100);

  std::vector<actors::TransferFailed> failures;
  wait_until("it gives up", [&] { return !(failures = sender.tick()).empty(); });
  ASSERT_EQ(failures.size(), 1U);
  EXPECT_EQ(failures[0].ticket, 1U);
  wait_until("the room is free", [&] { return room.use_count() == 1; });
}

}  // namespace
}  // namespace replisome::test
