#pragma once

#include <cstdint>
#include <optional>

#include "kernels/batch.h"
#include "kernels/bf16.h"
#include "kernels/collective.h"
#include "kernels/state_layout.h"

// One parameter struct an operation. Pointers are to device memory. `void*` is dense rows of activations, in the back
// end's activation type.
namespace replisome::kernels {

/// Weights in a back end's own layout.
class Matrix {
 public:
  virtual ~Matrix() = default;
  virtual size_t bytes() const = 0;
};

/// output[i] = table[indices[i]], from `weights` or else from `activations`.
struct GatherOp {
  const Bf16* weights = nullptr;
  const void* activations = nullptr;
  const int32_t* indices = nullptr;
  void* output = nullptr;
  int rows = 0;
  int width = 0;
};

/// scale * x / (sqrt(mean(x^2) + eps_in_root) + eps)
struct Norm {
  const float* scale = nullptr;
  float eps = 0;
  float eps_in_root = 0;
};

struct NormOp {
  const void* input = nullptr;
  Norm norm;
  void* output = nullptr;
  int rows = 0;
  int width = 0;
};

/// What becomes of the two halves, a and b, of a gated matrix's product.
enum class Gate : uint8_t {
  kProduct,  // a * b
  kGelu,     // gelu(a) * b
  kFirst,    // a
  kSecond,   // b
  kSilu,     // a * sigmoid(a) * b
};

enum class Destination : uint8_t {
  kActivations,
  kResidual,  // added to the activations that are there
  kFp32,
};

/// output = gate(norm(input) matrix^T * output_scale) + bias
struct LinearOp {
  const void* input = nullptr;
  /// If there are any, there is a norm, and the input is what an AddOp makes of both. That also goes to `sum`.
  Parts addends;
  void* sum = nullptr;
  std::optional<Norm> norm;
  const Matrix* matrix = nullptr;
  /// Asks for Hopper's FP8 sum: the matrix holds E4M3 values, the bf16 input times this is rounded to E4M3, and the
  /// output is rounded to bf16.
  std::optional<float> hopper_input_scale;
  float output_scale = 1;
  Gate gate = Gate::kProduct;
  const Bf16* bias = nullptr;
  void* output = nullptr;
  Destination destination = Destination::kActivations;
  int rows = 0;
};

/// Each array is [strip][...][kStripChannels].
struct HyenaFilter {
  const float* input_taps = nullptr;  // [kInputTaps][gate, a, b], oldest first
  const Bf16* taps = nullptr;         // [tap_count], oldest first
  int tap_count = 0;                  // 0 for a modal filter
  const float* poles = nullptr;       // [kModes]
  const float* residues = nullptr;    // [kModes]
  const float* skip = nullptr;        // adds skip * u; may be null
};

/// Input filter, u = a * b, inner filter and output gate. Reads and advances each sequence's slot; but a
/// checking batch leaves the slots as they are, for Backend::commit().
struct HyenaOp {
  Batch batch;
  const void* projections = nullptr;  // [rows][gate, a, b][width]
  HyenaFilter filter;
  StateView slots;
  StripLayout layout;
  void* output = nullptr;  // [rows][width]
  int width = 0;
  bool by_fft = false;  // for a prompt's spans of several rows; the bits then depend on the chunking
};

/// Rotates queries and keys, writes keys and values to their pages, and attends causally.
struct AttentionOp {
  Batch batch;
  void* qkv = nullptr;                 // [rows][heads + 2 kv_heads][head_size]: queries, keys, values. Overwritten
  const float* frequencies = nullptr;  // [head_size / 2]; the angle is position / position_scale * frequency
  float position_scale = 1;
  StateView pages;
  void* output = nullptr;  // [rows][heads][head_size]
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;           // 64 or 128
  int unpadded_head_size = 0;  // if set, scores are divided by its root in place of head_size's
  bool fp8_pages = false;      // see kv_block_bytes()
  bool store_only = false;     // it does not attend, and has no output
};

/// Fills in the tokens that the host did not know yet: drawn_by(i) becomes the token of samples[i], or 0 if it has
/// none.
struct FeedOp {
  const Sample* samples = nullptr;  // of the step before
  int32_t* tokens = nullptr;        // [rows]
  int rows = 0;
};

struct SampleOp {
  const float* logits = nullptr;       // [rows][vocabulary]
  const Sampling* sampling = nullptr;  // [rows]
  const uint8_t* allowed = nullptr;    // [vocabulary], for restricted rows
  Sample* output = nullptr;            // [rows]
  int rows = 0;
  int vocabulary = 0;
  int padding = 0;  // values that follow each row of logits, and are ignored
};

struct ScoreOp {
  const float* logits = nullptr;     // [rows][vocabulary]
  const int32_t* targets = nullptr;  // [rows]
  int32_t bases[4] = {};
  Score* output = nullptr;  // [rows]
  int rows = 0;
  int vocabulary = 0;
  int padding = 0;  // as for a SampleOp
};

}  // namespace replisome::kernels
