#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/cpu/logit_kernels.h"
#include "kernels/cpu/panel_layout.h"
#include "kernels/operations.h"

// The single-threaded kernels that are compiled once for each instruction set. A "word" is 32 bits: a float, or two
// bf16 values that follow each other along the summed dimension, the first in the low half.
namespace replisome::kernels::cpu {

/// How a row of activations is made ready for a product.
enum class RowFormat : uint8_t {
  kFloat,    // floats
  kRounded,  // floats, rounded to bf16
  kPairs,    // bf16 pairs, for a native dot product
  kHopper,   // floats rounded to E4M3, then pairs of their 16-bit exponents
};

struct PrepareRow {
  const float* input;
  const float* norm_scale;  // null for no norm
  float eps;
  float eps_in_root;
  float hopper_scale;
  int width;
  RowFormat format;
  uint32_t* output;
};

/// A product of one row reads this many panels side by side.
constexpr int kPanelStreams = 4;

/// sums[rows][panels * panel width] of prepared rows times consecutive panels.
struct MultiplyPanels {
  const uint32_t* rows;
  size_t row_stride;  // in words
  int row_count;
  RowFormat format;
  PanelFormat weights;
  const std::byte* panels;
  size_t panel_bytes;
  int panel_count;
  int inputs;
  float* sums;
};

/// Takes sums to their place. The panels of a gated matrix alternate between a and b.
struct FinishPanels {
  const float* sums;
  int row_count;
  int panel_count;
  bool gated;
  Gate gate;
  float scale;
  bool round;
  bool add;
  const Bf16* bias;  // may be null
  float* output;
  size_t output_stride;
  int columns;  // that are left in an output row
};

/// One strip of one sequence. Pointers are to the strip's first channel in the span's first row.
struct HyenaStrip {
  const float* projections;
  HyenaFilter filter;
  std::byte* state;
  StripLayout layout;
  float* output;  // null only advances the state
  int width;
  int rows;
  int position;
  float* filter_inputs;  // if set, gets u as [rows][kStripChannels], and the output gets the bare gate
};

using FilterStrip = void (*)(const HyenaStrip&);

constexpr int kMaxQueries = 192;
constexpr int kMaxHeadSize = 128;
constexpr size_t kAttendScratchBytes = size_t{256} << 10;

/// One query's softmax over some of its keys, before the division.
struct alignas(64) PartialAttention {
  float mixed[kMaxHeadSize];  // the sum of weight * value
  float top;                  // the greatest score, which has weight 1
  float total;                // the sum of the weights
};

/// Up to kMaxQueries queries, of adjacent heads in adjacent rows, over some pages of the KV head that they share. The
/// rows' own keys and values are in their pages already.
struct AttendQueries {
  const float* queries;
  size_t row_stride;
  int rows;
  int heads;
  int position;
  StateView pages;  // at this head's keys
  const int32_t* page_numbers;
  int first_page;
  int end_page;
  ElementType type;
  bool fp8_pages;
  int head_size;
  float score_scale;
  PartialAttention* partials;  // [rows][heads]; undefined for a row that comes before `first_page`
  std::byte* scratch;          // kAttendScratchBytes
};

/// What a thread needs for any one task.
constexpr size_t kScratchBytes = size_t{1} << 20;

/// The kernels of linear layers. Their bits do not depend on the width of the vectors.
struct Products {
  int panel_width;  // outputs
  int lanes;
  int e2m1_run;  // see PanelFormat::kNvfp4
  int tile_rows;
  RowFormat bf16_rows;

  void (*prepare_row)(const PrepareRow&);
  void (*multiply)(const MultiplyPanels&);
  void (*finish)(const FinishPanels&);
  /// For measuring their ceiling: does register arithmetic, and returns its FLOPs.
  double (*spin)(int64_t rounds);
};

struct Isa {
  const char* name;
  const char* arithmetic;  // the instruction set whose bits this one gives

  Products products;
  FilterStrip hyena;
  void (*attend)(const AttendQueries&);
  LogitKernels logits;

  /// For measuring the memory's ceiling: reads every byte.
  uint32_t (*stream)(const std::byte* memory, size_t bytes, int streams, size_t ahead);
};

extern const Isa kPortable;
extern const Isa kAvx2;
extern const Isa kAvx512;
extern const Products kAvx512fProducts;
extern const FilterStrip kAvx512fHyena;

/// Those that this processor runs, the fastest first.
std::vector<const Isa*> supported_isas();

}  // namespace replisome::kernels::cpu
