#pragma once

#include "kernels/cpu/isa.h"

namespace replisome::kernels::cpu {

/// kAvx2's Products::multiply, with the same bits. It runs wherever that does, and is faster on Zen 3.
extern const decltype(Products::multiply) kMultiplyOnZen3;

}  // namespace replisome::kernels::cpu
