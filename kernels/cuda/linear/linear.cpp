#include "kernels/cuda/linear/linear.h"

#include <fmt/core.h>

#include <cstring>

#include "kernels/cuda/parts.h"

namespace replisome::kernels::cuda {

using products::Lines;
using products::Method;
using products::Operand;
using products::Problem;

namespace {

/// With fewer, one block of each pair would have no row.
constexpr int kLeastPairRows = 129;
/// An estimate: the pass over the sums that the pairs save is about 8% of the 7B's product, by its bytes.
constexpr double kLeastBusyShare = 0.92;

bool is_hoppers(Summation summation) {
  return summation == Summation::kHopperEmulated || summation == Summation::kHopperNative;
}

}  // namespace

/// One copy of the weights, for every kernel and for the library.
struct Linear::Packed final : Matrix {
  Lines lines;
  bool gated = false;
  bool hopper = false;
  std::optional<Method> method;
  Memory weights;

  size_t bytes() const override { return lines.bytes(); }

  /// Which row of the matrix is stored as `line`; see kGateRun.
  size_t row_of(size_t line) const {
    const size_t run = line / products::kGateRun;
    return gated ? run % 2 * (lines.count / 2) + run / 2 * products::kGateRun + line % products::kGateRun : line;
  }

  products::Epilogue epilogue_of(const LinearOp& op) const {
    return {op.output_scale, gated, op.gate, op.bias, hopper, op.destination, op.output, op.rows, lines.count};
  }

  Problem shape() const { return {lines.count, lines.inputs, *method}; }

  /// Whether the library can write the op's output itself. Its bias has the type of its output, and it would not round
  /// Hopper's sum where the op does.
  bool library_finishes(const LinearOp& op) const {
    if (gated || shape().leaves_row_scales()) return false;
    if (hopper) return op.bias == nullptr && op.destination == Destination::kActivations;
    return op.bias == nullptr || op.destination != Destination::kFp32;
  }

  Problem problem_of(const LinearOp& op) const {
    const Operand output = op.destination == Destination::kFp32 ? Operand::kFp32 : Operand::kBf16;
    if (!library_finishes(op)) return {lines.count, lines.inputs, *method, hopper ? Operand::kFp32 : output};
    return {lines.count, lines.inputs, *method, output, op.bias != nullptr, op.destination == Destination::kResidual};
  }
};

bool Linear::narrows_inputs(WeightFormat format) const {
  // Few rows are never narrowed, and the library's sums depend on the number of rows.
  if (format == WeightFormat::kBf16 || context_.options.deterministic) return false;
  return context_.gpu.capability >= (format == WeightFormat::kFp8 ? 89 : 100);
}

std::optional<Method> Linear::method_for(const Lines& lines, Summation summation) const {
  const int capability = context_.gpu.capability;
  if (summation == Summation::kHopperNative) return Method::kHopper;
  if (lines.format == WeightFormat::kBf16 && !context_.options.deterministic) return Method::kBf16;
  if (summation != Summation::kNarrowInputs) return {};
  if (lines.format == WeightFormat::kFp8) return capability == 90 ? Method::kFp8ByLines : Method::kFp8;
  if (lines.format == WeightFormat::kMxfp8) return Method::kMxfp8;
  if (capability == 103 && lines.count % 64 != 0) return {};  // CUDA 13.0's library gets these wrong
  return Method::kNvfp4;
}

std::unique_ptr<Linear::Packed> Linear::make_matrix(Lines lines, bool gated, Summation summation) {
  const int column_unit = gated ? 32 : 16;
  const int input_unit = is_hoppers(summation) ? 32 : 16;
  if (lines.count <= 0 || lines.count % column_unit != 0 || lines.inputs <= 0 || lines.inputs % input_unit != 0) {
    throw std::invalid_argument(fmt::format("a matrix of {} x {} weights is not made of blocks of {} x {}", lines.count,
                                            lines.inputs, column_unit, input_unit));
  }
  if (is_hoppers(summation) && lines.format != WeightFormat::kFp8) {
    throw std::invalid_argument(fmt::format("Hopper's FP8 sum takes no weights in {}", name_of(lines.format)));
  }
  if (summation == Summation::kNarrowInputs && !narrows_inputs(lines.format)) {
    throw std::invalid_argument(fmt::format("this back end does not narrow rows to {}", name_of(lines.format)));
  }

  auto packed = std::make_unique<Packed>();
  packed->lines = lines;
  packed->gated = gated;
  packed->hopper = is_hoppers(summation);
  packed->method = method_for(lines, summation);
  if (packed->method) packed->lines = packed->shape().weights();
  packed->weights = allocate_device(packed->bytes());
  if (packed->method) library_.note_matrix(packed->shape(), packed->weights);
  return packed;
}

std::unique_ptr<Matrix> Linear::pack(const MatrixRows& matrix) {
  const int rows = static_cast<int>(matrix.rows.size());
  auto packed = make_matrix({WeightFormat::kBf16, rows, matrix.inputs}, matrix.gated, Summation::kOrdinary);
  const size_t line_bytes = packed->lines.line_bytes();
  copies_.upload_rows(packed->weights.get(), rows, line_bytes, [&](size_t line, std::byte* to) {
    std::memcpy(to, matrix.rows[packed->row_of(line)], line_bytes);
  });
  return packed;
}

std::unique_ptr<Matrix> Linear::pack(const NarrowMatrix& matrix) {
  const size_t row_bytes = code_bytes(matrix.format, matrix.inputs);
  matrix.require_whole();
  auto packed = make_matrix({matrix.format, matrix.rows, matrix.inputs}, matrix.gated, matrix.summation);
  const size_t line_bytes = packed->lines.line_bytes();
  copies_.upload_rows(packed->weights.get(), matrix.rows, line_bytes, [&](size_t line, std::byte* to) {
    std::memcpy(to, &matrix.codes[packed->row_of(line) * row_bytes], row_bytes);
    std::memset(to + row_bytes, 0, line_bytes - row_bytes);
  });
  upload_scales(*packed, matrix);
  return packed;
}

void Linear::upload_scales(const Packed& packed, const NarrowMatrix& matrix) {
  const Lines lines = packed.lines;
  if (lines.has_line_scales) {
    const std::vector<float> ones(lines.count, 1);
    copies_.upload(packed.weights.get() + lines.line_scales_at(), std::as_bytes(std::span(ones)));
  }
  const size_t first = lines.block_scales_at();
  const size_t blocks = scale_bytes(lines.format, lines.inputs);
  std::vector<uint8_t> tiles(lines.line_scales_at() - first);
  for (int line = 0; line < lines.count; ++line) {
    const uint8_t* scales = matrix.block_scales.data() + packed.row_of(line) * blocks;
    for (size_t block = 0; block < blocks; ++block) tiles[lines.block_scale_at(line, block) - first] = scales[block];
  }
  copies_.upload(packed.weights.get() + first, std::as_bytes(std::span(tiles)));
}

void Linear::run(const LinearOp& op) {
  const auto& matrix = static_cast<const Packed&>(*op.matrix);
  if (op.hopper_input_scale.has_value() != matrix.hopper) {
    throw std::invalid_argument("Hopper's FP8 sum needs both a matrix that was packed for it and an input scale");
  }
  if (op.rows > context_.options.max_rows) {
    throw std::length_error(
        fmt::format("a product of {} rows is over the limit of {}", op.rows, context_.options.max_rows));
  }
  if (op.addends.count != 0) {
    if (!op.norm || op.norm->scale == nullptr) throw std::invalid_argument("a product with addends needs a norm");
    require_a_usable(AddOp{op.input, op.addends, op.sum, op.rows, matrix.lines.inputs});
  }
  // Another number of rows may need them normalised in bf16.
  if (op.norm && !matrix.hopper)
    inputs_.at_least<Bf16>(static_cast<size_t>(context_.options.max_rows) * matrix.lines.inputs);

  const int least_rows = matrix.hopper ? 1 : products::kFewRows + 1;  // for the library
  if (matrix.method) library_.prepare(matrix.problem_of(op), matrix.weights, least_rows);
  if (prefers_pairs(op, matrix)) {
    if (matrix.lines.format != WeightFormat::kBf16) room_for_widened(matrix);  // so that no later step allocates
    if (op.rows >= kLeastPairRows) return run_pairs(op, matrix);
  }
  if (matrix.method && op.rows >= least_rows) {
    const Problem problem = matrix.problem_of(op);
    // A trial overwrites the scratch, so the plan comes before the rows are prepared.
    if (const auto* plan = library_.plan(problem, matrix.weights, op.rows)) {
      return run_library(op, matrix, problem, *plan);
    }
  }
  run_kernel(op, matrix);
}

bool Linear::prefers_pairs(const LinearOp& op, const Packed& matrix) const {
  const products::Epilogue epilogue = matrix.epilogue_of(op);
  if (context_.options.max_rows < kLeastPairRows || !products::pairs_can_make(context_, epilogue)) return false;
  if (!matrix.method) return true;
  if (matrix.method != Method::kBf16 || !matrix.gated) return false;
  // The library has more shapes of tile, so the pairs win only by saving a pass over the sums.
  const bool is_small = static_cast<size_t>(matrix.lines.count) * matrix.lines.inputs < products::kLeastTimedWeights;
  return is_small || products::busy_share_of_pairs(context_, epilogue) >= kLeastBusyShare;
}

Bf16* Linear::room_for_widened(const Packed& matrix) {
  return sums_.at_least<Bf16>(static_cast<size_t>(matrix.lines.count) * matrix.lines.inputs);
}

void Linear::run_pairs(const LinearOp& op, const Packed& matrix) {
  const Lines& lines = matrix.lines;
  products::Product product{prepare_rows(op, {lines.count, lines.inputs}), matrix.weights.get(), lines.format,
                            lines.inputs, matrix.epilogue_of(op)};
  if (lines.format != WeightFormat::kBf16) {
    product = products::with_widened_weights(context_, product, room_for_widened(matrix));
  }
  products::multiply_in_pairs(context_, product);
}

void Linear::run(const NormOp& op) { products::normalize(context_, op); }

const void* Linear::prepare_rows(const LinearOp& op, const Problem& problem) {
  if (!op.norm && problem.method == Method::kBf16) return op.input;
  const NormOp pass{op.input, op.norm.value_or(Norm{}),
                    inputs_.at_least<std::byte>(problem.input(context_.options.max_rows).bytes()), op.rows,
                    problem.inputs};
  const products::Addends addends{op.addends, op.sum};
  if (problem.is_hopper()) {
    products::quantize(context_, pass, *op.hopper_input_scale, addends);
  } else if (problem.narrows_rows()) {
    products::narrow_rows(context_, pass, format_of(problem.method), addends);
  } else {
    products::normalize(context_, pass, addends);
  }
  return pass.output;
}

void Linear::run_kernel(const LinearOp& op, const Packed& matrix) {
  const Lines& lines = matrix.lines;
  const bool streams = !matrix.hopper && !context_.options.deterministic && op.rows <= products::kFewRows;
  const void* input =
      streams ? op.input
              : prepare_rows(op, {lines.count, lines.inputs, matrix.hopper ? Method::kHopper : Method::kBf16});
  const products::Product product{input,        matrix.weights.get(),   lines.format,
                                  lines.inputs, matrix.epilogue_of(op), context_.options.sm90};
  if (op.rows == 0) return;
  if (streams) return products::multiply_few_rows(context_, product, op.norm.value_or(Norm{}), {op.addends, op.sum});
  if (!matrix.hopper) return products::multiply_in_order(context_, product);
  if (op.rows <= products::kFewHopperRows) return products::multiply_few_as_hopper(context_, product);
  products::multiply_many_as_hopper(context_, product);
}

void Linear::run_library(const LinearOp& op, const Packed& matrix, const Problem& problem,
                         const products::Library::Plan& plan) {
  const void* input = prepare_rows(op, problem);
  if (matrix.library_finishes(op)) return plan.run({input, matrix.weights.get(), op.bias, op.output, op.output_scale});

  void* sums =
      sums_.at_least<std::byte>(products::bytes_of(problem.sums) * context_.options.max_rows * problem.columns);
  plan.run({.input = input, .weights = matrix.weights.get(), .output = sums});
  const void* row_scales = static_cast<const std::byte*>(input) + problem.input(op.rows).line_scales_at();
  products::finish(context_, sums, problem.sums == Operand::kFp32 ? ElementType::kFp32 : ElementType::kBf16,
                   problem.leaves_row_scales() ? static_cast<const float*>(row_scales) : nullptr,
                   matrix.epilogue_of(op));
}

}  // namespace replisome::kernels::cuda
