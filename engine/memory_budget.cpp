#include "engine/memory_budget.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/common/errors.h"
#include "engine/model/exchange.h"

namespace replisome::engine {
namespace {

/// What a GPU's cache leaves for graphs, and for the code that CUDA loads when it is first called.
constexpr size_t kGpuReserveBytes = size_t{1} << 30;

double gib(size_t bytes) { return static_cast<double>(bytes) / (1 << 30); }

}  // namespace

std::string MemoryBudget::name() const {
  const std::string share = split_.ranks() > 1 ? fmt::format("one of {} shares of ", split_.ranks()) : "";
  return share + checkpoint_.name() + (drafts_ ? " with its drafter" : "");
}

size_t MemoryBudget::logit_bytes() const {
  return caches() * sizeof(float) * device_.max_rows() * padded_size(blueprint_.vocabulary);
}

/// The model's activations, a product's normalised input, widened weights and ungated output, and the logits. A split
/// adds a second copy of the residual stream, this rank's part of an exchange, and room for every rank's.
size_t MemoryBudget::gpu_working_bytes() const {
  const size_t ranks = split_.ranks();
  const size_t widest = std::max(blueprint_.projected_width(), 2 * blueprint_.mlp_width);
  const size_t shared = blueprint_.mixed_width() + blueprint_.mlp_width + 2 * widest;
  const size_t row = size_t{ranks > 1 ? 5U : 3U} * blueprint_.width + shared / ranks;
  const size_t part = exchange_bytes(blueprint_, split_, {device_.max_batch, device_.max_rows()}, device_.precision);
  const size_t widened = widens_ ? widest * blueprint_.width / ranks : 0;
  return kGpuReserveBytes + sizeof(kernels::Bf16) * (device_.max_rows() * row + widened) + logit_bytes() +
         (ranks > 1 ? (ranks + 1) * part : 0);
}

CacheSize MemoryBudget::foresee(size_t free_bytes) const {
  return divide(device_.gpu ? foresee_on_gpu(free_bytes) : foresee_on_cpu(free_bytes / split_.ranks()));
}

size_t MemoryBudget::foresee_on_cpu(size_t free_bytes) const {
  const size_t weights = weight_bytes_ + logit_bytes();
  if (weights > free_bytes) {
    throw InputError(fmt::format("{} needs {:.1f} GiB of memory for its weights and logits, and there is {:.1f} GiB",
                                 name(), gib(weights), gib(free_bytes)));
  }
  if (options_.cache_bytes > free_bytes - weights) {
    throw InputError(fmt::format("--cache-size is {:.1f} GiB, and the weights leave {:.1f} GiB of memory",
                                 gib(options_.cache_bytes), gib(free_bytes - weights)));
  }
  return options_.cache_bytes > 0 ? options_.cache_bytes : std::min(size_t{2} << 30, (free_bytes - weights) / 2);
}

size_t MemoryBudget::foresee_on_gpu(size_t free_bytes) const {
  const size_t weights = weight_bytes_;
  const size_t working = gpu_working_bytes();
  const size_t cache = options_.cache_bytes > 0 ? options_.cache_bytes : least_cache_bytes();
  if (cache > free_bytes || weights + working > free_bytes - cache) {
    throw InputError(fmt::format(
        "{} needs {:.2f} GiB of GPU memory ({:.2f} for weights, {:.2f} to work in at this --prefill-chunk, {:.2f} for "
        "{}), and {} has {:.2f} GiB free of its {:.2f}",
        name(), gib(weights + working) + gib(cache), gib(weights), gib(working), gib(cache),
        options_.cache_bytes > 0 ? "--cache-size" : "the smallest cache", device_.gpu->name, gib(free_bytes),
        gib(device_.gpu->memory_bytes)));
  }
  return options_.cache_bytes > 0 ? options_.cache_bytes : free_bytes - weights;
}

CacheSize MemoryBudget::settle(size_t free_bytes) const {
  free_bytes -= std::min(free_bytes, logit_bytes());  // which the engine has yet to take
  const size_t left = free_bytes - std::min(free_bytes, kGpuReserveBytes);
  // A stated size passed foresee(), so an estimate that was a little low may take from the reserve.
  const size_t cache = options_.cache_bytes > 0 ? options_.cache_bytes : std::max(left, least_cache_bytes());
  if (cache + kGpuReserveBytes / 4 > free_bytes) {
    throw InputError(fmt::format("the cache needs {:.2f} GiB of GPU memory, and with {} loaded {:.2f} GiB are free",
                                 gib(cache + kGpuReserveBytes / 4), name(), gib(free_bytes)));
  }
  return divide(cache);
}

CacheSize MemoryBudget::divide(size_t cache_bytes) const {
  // Twice the batch, so that state for the next sequences can arrive while a full batch runs.
  const CacheSize size = divide_cache(layout_, cache_bytes / caches(), 2 * device_.max_batch, blueprint_.context);
  if (size.pages == 0) {
    throw InputError(fmt::format("--cache-size is {} bytes, and one short sequence of this model needs {}", cache_bytes,
                                 least_cache_bytes()));
  }
  return size;
}

}  // namespace replisome::engine
