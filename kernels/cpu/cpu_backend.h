#pragma once

#include <memory>

#include "kernels/backend.h"
#include "kernels/cpu/isa.h"

namespace replisome::kernels::cpu {

struct CpuOptions {
  const Isa* isa = nullptr;
  int threads = 1;
  ElementType precision = ElementType::kBf16;
  int max_rows = 0;  // of one operation
};

/// Activations are fp32. A row's bits depend on the instruction set and the precision, and on nothing else.
std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options);

}  // namespace replisome::kernels::cpu
