#include "registry/ops/onnx/quantize.h"

#include <algorithm>
#include <cmath>

#include "registry/ops/helpers/blocked_weights.h"
#include "registry/ops/helpers/operands.h"
#include "registry/ops/internal/quantized.h"

namespace ortx {
namespace {

constexpr DTypeSet kScaleTypes{DType::f32, DType::f16, DType::bf16};
constexpr DTypeSet kQuantizedTypes =
    (kNarrowTypes - DTypeSet{DType::f8e8m0}) | DTypeSet{DType::i8, DType::u8, DType::i16, DType::u16};

Granularity bind_granularity(Attributes& attributes, int version) {
  Granularity granularity;
  if (version >= 13) granularity.axis = attributes.get<int64_t>("axis", 1);
  if (version >= 21)
    granularity.block_size = require_at_least(0, attributes.get<int64_t>("block_size", 0), "block_size");
  return granularity;
}

bool is_single(const Decomposer& graph, ValueId x) { return element_count(graph.shape(x)) == 1; }

ValueId single(Decomposer& graph, ValueId x, std::string_view name) {
  if (x == kNoValue) return x;
  if (!is_single(graph, x)) throw ModelError("{} has shape {}, but must be one value", name, describe(graph.shape(x)));
  return graph.reshape(x, {});
}

// Rounds a float32 or float64, adds the zero point, and saturates.
ValueId requantize(Decomposer& graph, ValueId x, ValueId zero_point, DType type, bool saturate = true) {
  if (graph.type(x) == DType::f32 && (kIntegerCodes.contains(type) || (kFloatCodes.contains(type) && saturate)))
    return graph.add(quantize_op(type), {x, zero_point});
  if (is_float(type))
    return graph.add("Cast", {with_optional(graph, "Add", x, zero_point)},
                     {{"to", static_cast<int64_t>(type)}, {"saturate", saturate ? 1 : 0}});
  const double codes = std::ldexp(1, bits_of(type));
  const double lowest = is_signed_integer(type) ? -codes / 2 : 0;
  const ValueId shifted = with_optional(graph, "Add", graph.add("Round", {x}), zero_point);
  const DType real = graph.type(x);
  return graph.cast(graph.add("Clip", {shifted, graph.scalar(real, lowest), graph.scalar(real, lowest + codes - 1)}),
                    type);
}

enum class Side : uint8_t { left, right };

// A scale or zero point of a product's operand, made to broadcast to the operand and to the product.
ValueId spread_over_matrix(Decomposer& graph, ValueId parameter, ValueId matrix, Side side) {
  if (parameter == kNoValue) return parameter;
  if (is_single(graph, parameter)) return graph.reshape(parameter, {});
  const Shape given = graph.shape(parameter);
  const Shape shape = side == Side::left && given.size() == 1 ? Shape{given[0], 1} : given;
  Shape limit = graph.shape(matrix);
  if (limit.size() >= 2) limit[limit.size() - (side == Side::left ? 1 : 2)] = 1;
  if (limit.size() < 2 || !broadcasts_to(shape, limit))
    throw ModelError("a scale or zero point of shape {} is not one value, nor one for each {} of {}", describe(given),
                     side == Side::left ? "row" : "column", describe(graph.shape(matrix)));
  return graph.reshape(parameter, shape);
}

// The product of the two less their zero points: exact in int32, or in float32 if either has 8-bit floats.
ValueId centred_product(Decomposer& graph, const QuantizedMatrix& a, const QuantizedMatrix& b) {
  const ValueId a_zero = spread_over_matrix(graph, a.zero_point, a.values, Side::left);
  const ValueId b_zero = spread_over_matrix(graph, b.zero_point, b.values, Side::right);
  if (is_float(graph.type(a.values)) || is_float(graph.type(b.values)))
    return graph.add("MatMul", {graph.add(dequantize_op(), {a.values, kNoValue, a_zero}),
                                graph.add(dequantize_op(), {b.values, kNoValue, b_zero})});

  const Shape a_shape = graph.shape(a.values);
  const Shape b_shape = graph.shape(b.values);
  const Shape shape =
      MatMul{}.shapes(Tensors{Tensor::placeholder(DType::u8, a_shape), Tensor::placeholder(DType::u8, b_shape)})[0];
  const ValueId left = a_shape.size() == 1 ? graph.reshape(a.values, {1, a_shape[0]}) : a.values;
  const ValueId right = b_shape.size() == 1 ? graph.reshape(b.values, {b_shape[0], 1}) : b.values;
  const ValueId sums = graph.add(make_op(QuantizedMatMul{}), {left, right, a_zero, b_zero});
  return left == a.values && right == b.values ? sums : graph.reshape(sums, shape);
}

struct QuantizeLinear {
  static constexpr std::string_view kName = "QuantizeLinear";
  Granularity granularity;
  bool saturate = true;
  DType output_type = DType::undefined;
  DType precision = DType::undefined;

  static QuantizeLinear bind(Attributes& attributes, int version) {
    QuantizeLinear op{bind_granularity(attributes, version)};
    if (version >= 19) op.saturate = attributes.flag("saturate", true);
    if (version >= 21) op.output_type = type_attribute(attributes, "output_dtype", kQuantizedTypes);
    if (version >= 23) op.precision = type_attribute(attributes, "precision", kFloatTypes);
    return op;
  }
  DType result_type(DType zero_point) const {
    if (zero_point == DType::undefined) return output_type == DType::undefined ? DType::u8 : output_type;
    if (output_type != DType::undefined && output_type != zero_point)
      throw ModelError("output_dtype is {}, but the zero point is {}", output_type, zero_point);
    return zero_point;
  }
  // A scale of a type that has no division gets one that holds all its values.
  DType division_type(DType scale) const {
    if (precision != DType::undefined) return precision;
    return kScaleTypes.contains(scale) ? scale : scale == DType::i32 ? DType::f64 : DType::f32;
  }
  Types types(const Types& inputs) const {
    return {result_type(inputs.size() > 2 ? inputs[2].element : DType::undefined)};
  }
  ValueIds decompose(Decomposer& graph) const {
    const Shape shape = graph.shape(graph.input(0));
    const DType real = division_type(graph.type(graph.input(1)));
    const ValueId scale = granularity.spread(graph, graph.cast(graph.input(1), real), shape);
    const ValueId quotient = widened(graph, graph.add("Div", {graph.cast(graph.input(0), real), scale}));
    const ValueId zero_point = granularity.spread(graph, graph.input(2), shape);
    return {requantize(graph, quotient, zero_point, result_type(graph.type(graph.input(2))), saturate)};
  }
};

struct DequantizeLinear {
  static constexpr std::string_view kName = "DequantizeLinear";
  Granularity granularity;
  DType output_type = DType::undefined;

  static DequantizeLinear bind(Attributes& attributes, int version) {
    return {bind_granularity(attributes, version),
            version >= 23 ? type_attribute(attributes, "output_dtype", kScaleTypes) : DType::undefined};
  }
  DType result_type(DType scale) const {
    if (output_type != DType::undefined) return output_type;
    if (!kScaleTypes.contains(scale)) throw ModelError("the scale is {}, so output_dtype must be given", scale);
    return scale;
  }
  Types types(const Types& inputs) const { return {result_type(type_of(inputs, 1).element)}; }
  ValueIds decompose(Decomposer& graph) const {
    if (const DType type = graph.inputs()[1].type(); result_type(type) == type)
      if (const auto weights = expand_blocked_weights(graph, granularity)) return {*weights};
    const auto spread = [&](size_t i) { return granularity.spread(graph, graph.input(i), graph.inputs().shape(0)); };
    const ValueId scale = spread(1);
    const ValueId codes = graph.input(0);
    const ValueId real = kCodeTypes.contains(graph.type(codes)) && granularity.block_size == 0
                             ? graph.add(dequantize_op(), {codes, graph.cast(scale, DType::f32), spread(2)})
                             : dequantize(graph, codes, scale, spread(2));
    return {graph.cast(real, result_type(graph.type(scale)))};
  }
};

struct MatMulInteger {
  static constexpr std::string_view kName = "MatMulInteger";

  static MatMulInteger bind(Attributes&, int) { return {}; }
  Types types(const Types&) const { return {DType::i32}; }
  ValueIds decompose(Decomposer& graph) const {
    return {centred_product(graph, {graph.input(0), graph.input(2)}, {graph.input(1), graph.input(3)})};
  }
};

struct QLinearMatMul {
  static constexpr std::string_view kName = "QLinearMatMul";

  static QLinearMatMul bind(Attributes&, int) { return {}; }
  Types types(const Types& inputs) const { return {type_of(inputs, 7)}; }
  ValueIds decompose(Decomposer& graph) const {
    const ValueId product =
        quantized_product(graph, {graph.input(0), graph.input(2), graph.input(1)},
                          {graph.input(3), graph.input(5), graph.input(4)}, single(graph, graph.input(6), "y_scale"));
    const ValueId zero_point = single(graph, graph.input(7), "y_zero_point");
    return {requantize(graph, product, zero_point, graph.type(zero_point))};
  }
};

// ConvInteger, and QLinearConv, which rescales its sums.
struct IntegerConv {
  std::string_view name;
  Conv conv;

  static IntegerConv bind(std::string_view name, Attributes& attributes, int) {
    return {name, Conv::bind(attributes, 11)};
  }
  bool rescales() const { return name == "QLinearConv"; }
  Types types(const Types& inputs) const { return {rescales() ? type_of(inputs, 7) : DType::i32}; }

  ValueId sums(Decomposer& graph, ValueId x, ValueId x_zero, ValueId w, ValueId w_zero, ValueId bias) const {
    const ValueId y = graph.add(
        make_op(QuantizedConv{conv}),
        {x, w, single(graph, x_zero, "x_zero_point"), Granularity{.axis = 0}.spread(graph, w_zero, graph.shape(w))});
    if (bias == kNoValue) return y;
    Shape along_channels(graph.shape(y).size() - 1, 1);
    along_channels[0] = graph.shape(y)[1];
    if (graph.shape(bias) != Shape{along_channels[0]})
      throw ModelError("the bias is {}, but there are {} filters", describe(graph.shape(bias)), along_channels[0]);
    return graph.add("Add", {y, graph.reshape(bias, along_channels)});
  }
  ValueIds decompose(Decomposer& graph) const {
    const auto input = [&](size_t i) { return graph.input(i); };
    if (!rescales()) return {sums(graph, input(0), input(2), input(1), input(3), kNoValue)};
    const ValueId sum = graph.cast(sums(graph, input(0), input(2), input(3), input(5), input(8)), DType::f32);
    const ValueId w_scale = Granularity{.axis = 1}.spread(graph, input(4), graph.shape(sum));
    const ValueId scale = graph.add("Mul", {single(graph, input(1), "x_scale"), w_scale});
    const ValueId y = graph.add("Mul", {sum, graph.add("Div", {scale, single(graph, input(6), "y_scale")})});
    return {requantize(graph, y, single(graph, input(7), "y_zero_point"), graph.type(input(7)))};
  }
};

}  // namespace

ValueId Granularity::spread(Decomposer& graph, ValueId parameter, const Shape& shape) const {
  if (parameter == kNoValue) return parameter;
  if (is_single(graph, parameter)) return graph.reshape(parameter, {});
  const int64_t along = normalize_axis(axis, rank_of(shape));
  const Size length = shape[along];
  Shape expected = block_size == 0 ? Shape{length} : shape;
  if (block_size > 0) expected[along] = length / block_size + (length % block_size != 0 ? 1 : 0);
  if (graph.shape(parameter) != expected)
    throw ModelError("a scale or zero point for axis {} of {} has shape {}, but must be one value or {}", along,
                     describe(shape), describe(graph.shape(parameter)), describe(expected));
  if (block_size == 0) {
    expected.resize(shape.size() - along, 1);
    return graph.reshape(parameter, expected);
  }
  const ValueId blocks = graph.add("Div", {counting(graph, {length}), graph.ints({block_size})});
  return graph.add("Gather", {parameter, blocks}, {{"axis", along}});
}

ValueIds DynamicQuantizeLinear::decompose(Decomposer& graph) {
  const ValueId x = graph.input(0);
  const ValueId low = with_scalar(graph, "Min", graph.add("ReduceMin", {x}, {{"keepdims", 0}}), 0);
  const ValueId high = with_scalar(graph, "Max", graph.add("ReduceMax", {x}, {{"keepdims", 0}}), 0);
  // The specification would divide 0 by 0 for a tensor of zeros; any scale represents that exactly.
  const ValueId step = with_scalar(graph, "Div", graph.add("Sub", {high, low}), 255);
  const ValueId scale = graph.add("Where", {graph.add("Equal", {low, high}), graph.scalar(DType::f32, 1), step});
  const ValueId zero_point = requantize(graph, graph.add("Div", {graph.add("Neg", {low}), scale}), kNoValue, DType::u8);
  return {requantize(graph, graph.add("Div", {x, scale}), zero_point, DType::u8), scale, zero_point};
}

ValueId dequantize(Decomposer& graph, ValueId x, ValueId scale, ValueId zero_point) {
  return with_optional(graph, "Mul", with_optional(graph, "Sub", graph.cast(x, DType::f32), zero_point), scale);
}

ValueId quantized_product(Decomposer& graph, const QuantizedMatrix& a, const QuantizedMatrix& b, ValueId divisor) {
  const Shape a_shape = graph.shape(a.values);
  const Shape b_shape = graph.shape(b.values);
  const ValueId sums = graph.cast(centred_product(graph, a, b), DType::f32);
  const ValueId a_scale = graph.cast(spread_over_matrix(graph, a.scale, a.values, Side::left), DType::f32);
  ValueId scale = with_optional(graph, "Mul", a_scale, spread_over_matrix(graph, b.scale, b.values, Side::right));
  // A product with a vector lacks that vector's axis, so the scales must lose it too.
  const Shape scale_shape = graph.shape(scale);
  if (b_shape.size() == 1 && !scale_shape.empty()) scale = graph.add("Squeeze", {scale, graph.ints({-1})});
  if (a_shape.size() == 1 && scale_shape.size() >= 2) scale = graph.add("Squeeze", {scale, graph.ints({-2})});
  return graph.add("Mul", {sums, with_optional(graph, "Div", scale, divisor)});
}

ORTX_OP(QuantizeLinear, "QuantizeLinear", {10, 13, 19, 21, 23, 24, 25, 28});
ORTX_OP(DequantizeLinear, "DequantizeLinear", {10, 13, 19, 21, 23, 24, 25, 28});
ORTX_OP(DynamicQuantizeLinear, "DynamicQuantizeLinear", {11});
ORTX_OP(MatMulInteger, "MatMulInteger", {10});
ORTX_OP(QLinearMatMul, "QLinearMatMul", {10, 21});
ORTX_OP(IntegerConv, "ConvInteger", {10});
ORTX_OP(IntegerConv, "QLinearConv", {10});

}  // namespace ortx
