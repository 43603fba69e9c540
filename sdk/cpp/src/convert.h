#pragma once

#include "replisome/client.h"
#include "schemas/messages.h"

/// The public types are the SDK's own, so that the wire can change under them.
namespace replisome::sdk {

inline wire::Request to_wire(GenerateRequest in, uint64_t seed) {
  return {.prompt = std::move(in.prompt),
          .max_new_tokens = in.max_new_tokens,
          .temperature = in.temperature,
          .top_k = in.top_k,
          .top_p = in.top_p,
          .min_p = in.min_p,
          .seed = seed,
          .stop = std::move(in.stop),
          .ignore_eos = in.ignore_eos,
          .dna_only = in.dna_only,
          .keep_case = in.keep_case};
}

inline Model from_wire(const wire::Model& in) { return {in.name, in.fingerprint, in.precision, in.arithmetic}; }

inline WorkerStatus from_wire(const wire::Worker& in) {
  return {.role = in.role == wire::Role::kPrefill ? WorkerRole::kPrefill : WorkerRole::kDecode,
          .address = in.address,
          .model = from_wire(in.model),
          .healthy = in.healthy,
          .running = in.running,
          .waiting = in.waiting,
          .pages_in_use = in.pages_in_use,
          .pages = in.pages,
          .slots_in_use = in.slots_in_use,
          .slots = in.slots,
          .page_bytes = in.page_bytes,
          .slot_bytes = in.slot_bytes,
          .preemptions = in.preemptions,
          .handoffs = in.handoffs,
          .handoff_bytes = in.handoff_bytes};
}

inline Error from_wire(const wire::Failed& in) {
  switch (in.fault) {
    case wire::Fault::kInvalidRequest:
      return {ErrorCode::kInvalidRequest, in.message};
    case wire::Fault::kUnavailable:
      return {ErrorCode::kUnavailable, in.message};
    case wire::Fault::kOverloaded:
      return {ErrorCode::kOverloaded, in.message};
    case wire::Fault::kWorkerFailure:
      break;
  }
  return {ErrorCode::kWorkerFailure, in.message};
}

}  // namespace replisome::sdk
