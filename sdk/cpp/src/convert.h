#pragma once

#include <utility>

#include "replisome/client.h"
#include "schemas/messages.h"

/// The public types are the SDK's own, so that the wire can change under them.
namespace replisome::sdk {

inline Model from_wire(const wire::Model& in) {
  return {in.name, in.fingerprint, in.precision, in.arithmetic, in.family, in.token_per_base};
}

inline wire::Model to_wire(const Model& in) {
  return {in.name, in.fingerprint, in.precision, in.arithmetic, in.family, in.token_per_base};
}

/// Whether one request may pass between workers of these two.
template <class AnyModel>
bool same_pool(const AnyModel& a, const AnyModel& b) {
  return a.fingerprint == b.fingerprint && a.precision == b.precision;
}

/// Such as the name of a request in the cluster's logs.
inline std::string random_name() {
  std::string name(16, '0');
  uint64_t bits = wire::random_id();
  for (char& digit : name) digit = "0123456789abcdef"[std::exchange(bits, bits >> 4) & 15];
  return name;
}

inline ModelDescription from_wire(const wire::Description& in) {
  ModelDescription description{from_wire(in.model), in.context,      in.vocabulary, {},
                               in.layer_formats,    in.prompt_start, in.drafter};
  for (const wire::Layer& layer : in.layers) description.layers.push_back({layer.name, layer.width});
  return description;
}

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
          .handoff_bytes = in.handoff_bytes,
          .draining = in.draining,
          .layer_formats = in.layer_formats,
          .drafter = in.drafter,
          .drafter_fingerprint = in.drafter_fingerprint};
}

inline ClusterStatus from_wire(const wire::Status& in) {
  ClusterStatus status;
  for (const wire::Worker& worker : in.workers) status.workers.push_back(from_wire(worker));
  return status;
}

inline Error from_wire(const wire::Failed& in) {
  switch (in.fault) {
    case wire::Fault::kInvalidRequest:
      return {ErrorCode::kInvalidRequest, in.message};
    case wire::Fault::kUnavailable:
      return {ErrorCode::kUnavailable, in.message};
    case wire::Fault::kOverloaded:
      return {ErrorCode::kOverloaded, in.message};
    case wire::Fault::kDeadlineExceeded:
      return {ErrorCode::kDeadlineExceeded, in.message};
    case wire::Fault::kWorkerFailure:
      break;
  }
  return {ErrorCode::kWorkerFailure, in.message};
}

}  // namespace replisome::sdk
