#pragma once

#include "schemas/messages.h"

namespace replisome::test {

/// One of each kind, with no field at its default.
inline std::vector<wire::Message> every_kind() {
  const wire::Request request{
      std::string("A\0\xff", 3), 2, 0.5, 3, 0.25, 0.125, 4, {"x", "yz"}, true, true, true, true, 5};
  const wire::Model model{"name", "print", "bf16", "sums", "llama", false};
  const wire::Worker worker{1,    wire::Role::kDecode, "host:2", model,      true, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13,
                            true, {"bf16", "fp8"},     "head",   "its print"};
  const wire::Terms terms{21, "trace", 22, 23, model, true, true};
  const wire::Delivered delivered{{24, 25}, 26, {27, 28}};
  return {
      wire::Refused{"why"},
      wire::Heartbeat{},
      wire::Welcome{1, 9, true, true, 2},
      wire::Goodbye{},
      wire::Generate{1, request, terms, delivered},
      wire::Cancel{1},
      wire::Tokens{
          {{1, 2, 3, -4, std::string("\0A", 2), wire::Finish::kStop, {5, 6}, 7, {{8, -9, "\xe2"}}, {{10, 11, true}}}}},
      wire::Finished{1, wire::Finish::kLength, 2, 3, true, model, 4, {5, 6}},
      wire::Failed{1, wire::Fault::kDeadlineExceeded, "why"},
      wire::StatusQuery{1},
      wire::Status{1, {worker, worker}},
      wire::Report{1, worker, 2, true, 9, 3, true, 4, {{5, 6}, {7, 8}}},
      wire::Decode{1, 2, true, request, terms, delivered, true},
      wire::Admitted{1, 2, model},
      wire::Reserved{1, {2, 3}},
      wire::Prefill{1, {2, 3}, 4, "host:5", request, terms, delivered, 6, "head"},
      wire::WorkerGone{1},
      wire::TransferOpen{{1, 2}, "print", "bf16", 3, 4, 5, {{6, 7}}, "head"},
      wire::TransferPiece{{1, 2}, {3, 4}, 5, 6, 7},
      wire::TransferEnd{{1, 2}, 3, 4, 5, -6, {7, 8}, 9},
      wire::TransfersAlive{{{1, 2}, {3, 4}}},
      wire::Read{1,
                 {"ACGT", {2, 3}, true, true, true, true, {"norm", "blocks.1"}, wire::Pooling::kNone, 4, true},
                 terms,
                 delivered},
      wire::Scores{1, 2, {-3}, {4, 5, 6, 7, 8}},
      wire::Rows{1, 2, 3, 4, {5, 6, 7, 8}},
      wire::Taken{1, 2},
      wire::Describe{1},
      wire::Description{1, model, 2, 3, {{"norm", 4}}, {"nvfp4"}, 5, "head"},
      wire::Halt{1},
      wire::Halted{1}};
}

}  // namespace replisome::test
