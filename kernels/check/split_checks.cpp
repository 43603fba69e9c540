#include "kernels/check/linear_case.h"
#include "kernels/check/random.h"

namespace replisome::kernels::check {
namespace {

/// The first two parts are large and cancel, so another order of the sum shows.
Results add_six_parts(Backend& backend) {
  constexpr int kRows = 3;
  constexpr int kWidth = 1040;  // more than one block in all
  constexpr size_t kCount = size_t{kRows} * kWidth;
  Random random(1);
  Arena arena(backend);
  std::vector parts(2, random.normal(kCount, 1e6F));
  for (float& value : parts[1]) value = -value;
  while (parts.size() < 6) parts.push_back(random.normal(kCount));
  const AddOp op{arena.place_activations(random.normal(kCount)), arena.place_parts(parts),
                 arena.activation_room(kCount), kRows, kWidth};
  backend.add(op);
  std::vector<float> sum = arena.read_activations(op.output, kCount);
  for (float& value : sum) value = round_to_bf16(value);  // the CPU's is not rounded
  return {{"sum", sum}};
}

Results join_uneven_parts(Backend& backend) {
  constexpr int kRows = 5;
  Random random(2);
  Arena arena(backend);
  JoinOp op{.rows = kRows};
  std::vector<std::vector<float>> parts;
  size_t count = 0;
  for (const size_t width : {112, 528, 16}) {
    op.row_bytes[parts.size()] = static_cast<int32_t>(width * size_of(backend.activation_type()));
    count += parts.emplace_back(random.normal(kRows * width)).size();
  }
  op.parts = arena.place_parts(parts);
  op.output = arena.activation_room(count);
  backend.join(op);
  return {{"rows", arena.read_activations(op.output, count)}};
}

}  // namespace

std::vector<Check> split_checks(const Backend& backend, const std::vector<WeightFormat>& formats) {
  std::vector<Check> checks = {{"sum of parts", add_six_parts}, {"join of parts", join_uneven_parts}};
  const auto add = [&](LinearCase one) {
    one.norm = true;
    checks.push_back(one.check());
  };
  // The kernel that streams the weights, and then each pass over the rows. The shapes are those of other checks.
  const auto add_few_rows = [&](WeightFormat format) {
    add({.rows = 3, .inputs = 1168, .outputs = 32, .destination = Destination::kFp32, .format = format, .addends = 1});
  };
  add_few_rows(WeightFormat::kBf16);
  add({.rows = 17, .inputs = 1168, .outputs = 32, .destination = Destination::kFp32, .addends = 3});
  add({.rows = 2, .inputs = 256, .outputs = 32, .summation = Summation::kHopperEmulated, .addends = 2});
  for (const WeightFormat format : formats) {
    if (format == WeightFormat::kBf16) continue;
    add_few_rows(format);
    if (backend.narrows_inputs(format)) {
      add({.rows = 17,
           .inputs = 144,
           .outputs = 64,
           .summation = Summation::kNarrowInputs,
           .format = format,
           .addends = 1});
    }
  }
  return checks;
}

}  // namespace replisome::kernels::check
