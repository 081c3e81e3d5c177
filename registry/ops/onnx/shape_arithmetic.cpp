// The operators that exporters compute shapes with, on traced sizes. Whatever has no rule here still works, but the
// trace then knows nothing of its results.
#include "registry/ops/onnx/gather.h"
#include "registry/ops/onnx/movement.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/reduce.h"

namespace ortx {
namespace {

constexpr DTypeSet kSizeTypes{DType::i64, DType::i32, DType::boolean};

// Runs an operator that only moves the elements of its first `data_count` inputs, on their places in a list.
template <class Op>
Shape moved_sizes(const Op& op, const Inputs& inputs, size_t data_count) {
  Shape sizes;
  Tensors operands = inputs.all();
  for (size_t i = 0; i < data_count; ++i) {
    Ints places = iota(inputs[i].size());
    for (int64_t& place : places) place += std::ssize(sizes);
    std::ranges::copy(inputs[i].sizes(), std::back_inserter(sizes));
    operands[i] = Tensor::of(DType::i64, inputs.shape(i), places);
  }
  Outputs moved = detail::allocate_outputs({DType::i64}, op.shapes(operands));
  op.reference(operands, moved);
  return permute(sizes, moved[0].to<int64_t>());
}

// Empty for a function that has no rule, or where the reference has one of its own for these numbers.
std::optional<Size> apply(std::string_view function, const Shape& x) {
  if (function == "Cast") return x[0];
  if (function == "Neg") return -x[0];
  if (function == "Abs") return larger(x[0], -x[0]);
  if (function == "Not") return x[0] == 0;
  if (function == "Where") return x[0] != 0 ? x[1] : x[2];
  if (x.size() != 2) return std::nullopt;

  const Size a = x[0];
  const Size b = x[1];
  if (function == "Add") return a + b;
  if (function == "Sub") return a - b;
  if (function == "Mul") return a * b;
  if (function == "Div" && b > 0) return a / b;
  if ((function == "Mod" || function == "FMod") && a >= 0 && b > 0) return a % b;
  if (function == "Min") return smaller(a, b);
  if (function == "Max") return larger(a, b);
  if (function == "Equal") return a == b;
  if (function == "Less") return a < b;
  if (function == "Greater") return a > b;
  if (function == "LessOrEqual") return a <= b;
  if (function == "GreaterOrEqual") return a >= b;
  return std::nullopt;
}

bool fits(Size value, DType type) { return type != DType::i32 || (value >= INT32_MIN && value <= INT32_MAX); }

}  // namespace

std::optional<Shape> Gather::trace(const Inputs& inputs) const {
  return inputs[1].on_host() ? std::optional(moved_sizes(*this, inputs, 1)) : std::nullopt;
}

std::optional<Shape> Concat::trace(const Inputs& inputs) const { return moved_sizes(*this, inputs, inputs.size()); }

std::optional<Shape> Pointwise::trace(const Inputs& inputs) const {
  Types input_types;
  for (const Tensor& input : inputs.all()) {
    if (!kSizeTypes.contains(input.type())) return std::nullopt;
    input_types.emplace_back(input.type());
  }
  const DType type = types(input_types)[0].element;
  if (!kSizeTypes.contains(type)) return std::nullopt;

  const Shape shape = shapes(inputs)[0];
  Shapes arguments(static_cast<size_t>(element_count(shape)));
  for (const Tensor& input : inputs.all()) {
    const Shape elements = gather_strided(input, Layout::dense(input.shape()).broadcast(shape)).sizes();
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i].push_back(elements[i]);
  }

  Shape results;
  for (const Shape& x : arguments) {
    const std::optional<Size> result = apply(function, x);
    if (!result || !fits(*result, type)) return std::nullopt;
    results.push_back(type == DType::boolean ? Size(*result != 0) : *result);
  }
  return results;
}

std::optional<Shape> Reduce::trace(const Inputs& inputs) const {
  const bool multiplies = reduction == Reduction::product;
  if (inputs[0].type() != DType::i64 || element_count(shapes(inputs)[0]) != 1 ||
      (!multiplies && reduction != Reduction::sum))
    return std::nullopt;
  Size result = multiplies ? 1 : 0;
  for (const Size size : inputs[0].sizes()) result = multiplies ? result * size : result + size;
  return Shape{result};
}

}  // namespace ortx
