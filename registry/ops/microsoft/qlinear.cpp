// The QOperator form that ONNX Runtime's quantiser writes: each operator dequantises, computes, and quantises again.
#include "registry/ops/helpers/delegation.h"
#include "registry/ops/helpers/operands.h"
#include "registry/ops/onnx/quantize.h"
#include "registry/ops/onnx/softmax.h"

namespace ortx {
namespace {

constexpr DTypeSet kBytes{DType::i8, DType::u8};
constexpr DTypeSet kScale{DType::f32};
constexpr DTypeSet kIds{DType::i32};

// Input i's type, which must be a byte, as a set for `check_types`.
DTypeSet byte_type(const Types& inputs, size_t i) {
  if (!kBytes.contains(type_of(inputs, i).element))
    throw ModelError("input {} is {}, but must be uint8 or int8", i, inputs[i]);
  return {inputs[i].element};
}

// Input i as a scalar. It may be omitted only if `optional`.
ValueId one_value(Decomposer& graph, size_t i, bool optional = false) {
  if (optional && !graph.inputs().has(i)) return kNoValue;
  if (graph.inputs()[i].size() != 1)
    throw ModelError("input {} is {}, but must be one value", i, describe(graph.inputs()[i]));
  return graph.reshape(graph.input(i), {});
}

ValueId dequantized(Decomposer& graph, size_t codes, size_t scale, size_t zero_point) {
  return graph.add("DequantizeLinear",
                   {required_input(graph, codes), one_value(graph, scale), one_value(graph, zero_point, true)});
}

// Input i, whose scale and zero point follow it.
ValueId dequantized(Decomposer& graph, size_t i) { return dequantized(graph, i, i + 1, i + 2); }

// The zero point follows the scale.
ValueId quantized(Decomposer& graph, ValueId x, size_t scale, DType type) {
  return graph.add("QuantizeLinear", {x, one_value(graph, scale), one_value(graph, scale + 1, true)},
                   {{"output_dtype", static_cast<int64_t>(type)}});
}

std::string_view float_operator(std::string_view name) { return name.substr(std::string_view("QLinear").size()); }

// QuantizeLinear and DequantizeLinear, which had 16 and 4 bits in this domain before they had in ONNX's.
struct ContribQuantization {
  std::string_view name;
  OpPtr standard;

  static ContribQuantization bind(std::string_view name, Attributes& attributes, int) {
    return {name, bind_newest(name, {{"axis", attributes.get<int64_t>("axis", 1)}})};
  }
  Types types(const Types& inputs) const {
    const DTypeSet codes = kBytes | DTypeSet{DType::i16, DType::u16, DType::i4, DType::u4};
    const DTypeSet real{DType::f32, DType::f16};
    type_of(inputs, 1);
    if (name == "QuantizeLinear")
      check_types(inputs, {real, leading_float(inputs), codes});
    else
      check_types(inputs, {codes | kIds, real, {type_of(inputs, 0).element}});
    return standard->types(inputs, {});
  }
  ValueIds decompose(Decomposer& graph) const {
    return {graph.add(standard, {graph.input(0), graph.input(1), graph.input(2)})};
  }
};

struct QLinearUnary {
  std::string_view name;
  OpPtr inner;
  bool channels_last = false;

  static QLinearUnary bind(std::string_view name, Attributes& attributes, int) {
    if (name == "QLinearSoftmax")
      return {name, make_op(Softmax{.axis = attributes.get<int64_t>("axis", -1),
                                    .flattens = attributes.require<int64_t>("opset") < 13})};
    return {name, bind_delegate(float_operator(name), attributes),
            name.ends_with("Pool") && attributes.flag("channels_last")};
  }
  static Types types(const Types& inputs) {
    const DTypeSet codes = byte_type(inputs, 0);
    check_types(inputs, {codes, kScale, codes, kScale, codes});
    return {inputs[0]};
  }
  ValueIds decompose(Decomposer& graph) const {
    const ValueId x = dequantized(graph, 0);
    const ValueId y = channels_last ? to_channels_last(graph, graph.add(inner, {to_channels_first(graph, x)}))
                                    : graph.add(inner, {x});
    return {quantized(graph, y, 3, graph.type(graph.input(0)))};
  }
};

struct QLinearBinary {
  std::string_view name;

  static QLinearBinary bind(std::string_view name, Attributes&, int) { return {name}; }
  static Types types(const Types& inputs) {
    const DTypeSet codes = byte_type(inputs, 0);
    check_types(inputs, {codes, kScale, codes, codes, kScale, codes, kScale, codes});
    return {inputs[0]};
  }
  ValueIds decompose(Decomposer& graph) const {
    const DType type = graph.type(graph.input(0));
    if (name == "QLinearMul")
      return {quantized(graph, graph.add("Mul", {dequantized(graph, 0), dequantized(graph, 3)}), 6, type)};

    // Each term is scaled straight to the output's codes, as in ONNX Runtime. In the erf(x) + 1 of a quantised GELU
    // every sum is then an exact tie, which the noise of dividing afterwards would break the other way half the time.
    const auto term = [&](size_t i) {
      const ValueId ratio = graph.add("Div", {one_value(graph, i + 1), one_value(graph, 6)});
      return graph.add("DequantizeLinear", {required_input(graph, i), ratio, one_value(graph, i + 2, true)});
    };
    const ValueId sum = graph.add("Add", {term(0), term(3)});
    return {graph.add("QuantizeLinear", {sum, graph.scalar(DType::f32, 1), one_value(graph, 7, true)},
                      {{"output_dtype", static_cast<int64_t>(type)}})};
  }
};

struct QLinearWhere {
  static constexpr std::string_view kName = "QLinearWhere";

  static QLinearWhere bind(Attributes&, int) { return {}; }
  static Types types(const Types& inputs) {
    const DTypeSet codes = byte_type(inputs, 1);
    check_types(inputs, {{DType::boolean}, codes, kScale, codes, codes, kScale, codes, kScale, codes});
    return {inputs[1]};
  }
  static ValueIds decompose(Decomposer& graph) {
    const ValueId y = graph.add("Where", {required_input(graph, 0), dequantized(graph, 1), dequantized(graph, 4)});
    return {quantized(graph, y, 7, graph.type(graph.input(1)))};
  }
};

// The output's scale and zero point come first, and then each part with its own.
struct QLinearConcat {
  static constexpr std::string_view kName = "QLinearConcat";
  int64_t axis;

  static QLinearConcat bind(Attributes& attributes, int) { return {attributes.require<int64_t>("axis")}; }
  static Types types(const Types& inputs) {
    if (inputs.size() < 5 || inputs.size() % 3 != 2)
      throw ModelError("it has {} inputs, but must have 2, and 3 for each part", inputs.size());
    const DTypeSet codes = byte_type(inputs, 1);
    for (size_t i = 0; i < inputs.size(); ++i)
      if (!(i % 3 == 0 ? kScale : codes).contains(type_of(inputs, i).element))
        throw ModelError("input {} is {}, but must be {}", i, inputs[i], i % 3 == 0 ? DType::f32 : inputs[1].element);
    return {inputs[1]};
  }
  ValueIds decompose(Decomposer& graph) const {
    ValueIds parts;
    for (size_t i = 2; i < graph.inputs().size(); i += 3) parts.push_back(dequantized(graph, i));
    return {quantized(graph, graph.add("Concat", parts, {{"axis", axis}}), 0, graph.type(graph.input(1)))};
  }
};

// ONNX's, with a choice of layout for the input and the output.
struct ContribQLinearConv {
  static constexpr std::string_view kName = "QLinearConv";
  OpPtr standard;
  bool channels_last;

  static ContribQLinearConv bind(Attributes& attributes, int) {
    return {bind_delegate(kName, attributes), attributes.flag("channels_last")};
  }
  static Types types(const Types& inputs) {
    const DTypeSet x = byte_type(inputs, 0);
    const DTypeSet weights = byte_type(inputs, 3);
    check_types(inputs, {x, kScale, x, weights, kScale, weights, kScale, kBytes, kIds});
    return {type_of(inputs, 7)};
  }
  ValueIds decompose(Decomposer& graph) const {
    ValueIds operands;
    for (size_t i = 0; i < graph.inputs().size(); ++i)
      operands.push_back(i < 8 ? required_input(graph, i) : graph.input(i));
    if (!channels_last) return {graph.add(standard, operands)};
    operands[0] = to_channels_first(graph, operands[0]);
    return {to_channels_last(graph, graph.add(standard, operands))};
  }
};

// The bias is int32 at the scale of the sums. With no output scale, the result is float32.
struct QGemm {
  static constexpr std::string_view kName = "QGemm";
  enum Input : uint8_t { kA, kAScale, kAZero, kB, kBScale, kBZero, kBias, kYScale, kYZero };
  double alpha;
  bool transpose_a;
  bool transpose_b;

  static QGemm bind(Attributes& attributes, int) {
    return {attributes.get<double>("alpha", 1), attributes.flag("transA"), attributes.flag("transB")};
  }
  static Types types(const Types& inputs) {
    const DTypeSet a = byte_type(inputs, kA);
    const DTypeSet b = byte_type(inputs, kB);
    check_types(inputs, {a, kScale, a, b, kScale, b, kIds, kScale, kBytes});
    if (is_given(inputs, kYScale) != is_given(inputs, kYZero))
      throw ModelError("y_scale and y_zero_point must come together");
    return {is_given(inputs, kYZero) ? inputs[kYZero] : DType::f32};
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const auto matrix = [&](Input i, std::string_view name, bool transposed) {
      require_shape(inputs, i, name, {kAnySize, kAnySize});
      return transposed ? graph.transpose(graph.input(i), {1, 0}) : graph.input(i);
    };
    const ValueId sums = graph.add("MatMulInteger", {matrix(kA, "A", transpose_a), matrix(kB, "B", transpose_b),
                                                     one_value(graph, kAZero, true), graph.input(kBZero)});
    const Shape shape = graph.shape(sums);
    if (inputs.has(kBias) && !broadcasts_to(inputs.shape(kBias), shape))
      throw ModelError("C is {}, which does not broadcast to {}", describe(inputs.shape(kBias)), describe(shape));

    const ValueId biased = graph.cast(with_optional(graph, "Add", sums, graph.input(kBias)), DType::f32);
    const ValueId b_scale = Granularity{.axis = 1}.spread(graph, required_input(graph, kBScale), shape);
    const ValueId scale = graph.add("Mul", {with_scalar(graph, "Mul", one_value(graph, kAScale), alpha), b_scale});
    const ValueId y = graph.add("Mul", {biased, with_optional(graph, "Div", scale, one_value(graph, kYScale, true))});
    if (!inputs.has(kYScale)) return {y};
    return {graph.add("QuantizeLinear", {y, graph.scalar(DType::f32, 1), one_value(graph, kYZero)})};
  }
};

// Attention whose projection is an integer product.
struct QAttention {
  static constexpr std::string_view kName = "QAttention";
  enum Input : uint8_t { kInput, kWeights, kBias, kInputScale, kWeightScale, kMask, kInputZero, kWeightZero, kPast };
  OpPtr attention;

  static QAttention bind(Attributes& attributes, int) {
    for (const std::string_view name : {"do_rotary", "past_present_share_buffer"})
      if (attributes.flag(name)) throw UnsupportedError("{} is not implemented for this operator", name);
    return {bind_delegate("MultiHeadAttention", attributes, kMicrosoftDomain)};
  }
  static Types types(const Types& inputs) {
    const DTypeSet real = kFloatTypes & DTypeSet{type_of(inputs, kBias).element};
    const DTypeSet x = byte_type(inputs, kInput);
    const DTypeSet weights = byte_type(inputs, kWeights);
    check_types(inputs, {x, weights, kFloatTypes, real, real, kIds, x, weights, real});
    return {inputs[kBias], inputs[kBias]};
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const Shape x = require_shape(inputs, kInput, "input", Shape(3, kAnySize));
    require_shape(inputs, kBias, "bias", {require_shape(inputs, kWeights, "weight", {x[2], kAnySize})[1]});
    check_optional_shape(inputs, kPast, "past", {2, kAnySize, kAnySize, kAnySize, kAnySize});
    const ValueId product =
        quantized_product(graph, {graph.input(kInput), graph.input(kInputZero), one_value(graph, kInputScale)},
                          {graph.input(kWeights), graph.input(kWeightZero), required_input(graph, kWeightScale)});
    const ValueId all = graph.cast(with_optional(graph, "Add", product, graph.input(kBias)), inputs[kBias].type());

    const auto part = [&](int64_t i) { return last_axis_part(graph, all, i, 3); };
    const auto past = [&](int64_t i) {
      if (!inputs.has(kPast)) return kNoValue;
      return graph.add("Squeeze", {graph.slice(graph.input(kPast), 0, i, i + 1), graph.ints({0})});
    };
    const ValueIds y =
        graph.add(attention, {part(0), part(1), part(2), kNoValue, graph.input(kMask), kNoValue, past(0), past(1)}, 3);
    const auto layer = [&](ValueId state) { return graph.add("Unsqueeze", {state, graph.ints({0})}); };
    return {y[0], graph.add("Concat", {layer(y[1]), layer(y[2])}, {{"axis", 0}})};
  }
};

// EmbedLayerNormalization, whose five tables have their scales after the mask, and then their zero points.
struct QEmbedLayerNormalization {
  static constexpr std::string_view kName = "QEmbedLayerNormalization";
  static constexpr size_t kFirstTable = 2;
  static constexpr size_t kMask = 7;
  static constexpr size_t kTables = 5;
  OpPtr embed;

  static QEmbedLayerNormalization bind(Attributes& attributes, int) {
    return {bind_delegate("EmbedLayerNormalization", attributes, kMicrosoftDomain)};
  }
  static Types types(const Types& inputs) {
    const DTypeSet codes = byte_type(inputs, kFirstTable);
    check_types(inputs, {kIds, kIds, codes, codes, codes, codes, codes, kIds, kScale, kScale, kScale, kScale, kScale,
                         codes, codes, codes, codes, codes});
    return {DType::f32, DType::i32};
  }
  ValueIds decompose(Decomposer& graph) const {
    ValueIds operands{graph.input(0), graph.input(1)};
    for (size_t k = 0; k < kTables; ++k)
      operands.push_back(graph.inputs().has(kFirstTable + k)
                             ? dequantized(graph, kFirstTable + k, kMask + 1 + k, kMask + 1 + kTables + k)
                             : kNoValue);
    operands.push_back(graph.input(kMask));
    return graph.add(embed, operands, 2);
  }
};

}  // namespace

ORTX_OP(ContribQuantization, "QuantizeLinear", {1}, kMicrosoftDomain);
ORTX_OP(ContribQuantization, "DequantizeLinear", {1}, kMicrosoftDomain);
ORTX_OP(QLinearUnary, "QLinearSigmoid", {1}, kMicrosoftDomain);
ORTX_OP(QLinearUnary, "QLinearLeakyRelu", {1}, kMicrosoftDomain);
ORTX_OP(QLinearUnary, "QLinearSoftmax", {1}, kMicrosoftDomain);
ORTX_OP(QLinearUnary, "QLinearAveragePool", {1}, kMicrosoftDomain);
ORTX_OP(QLinearUnary, "QLinearGlobalAveragePool", {1}, kMicrosoftDomain);
ORTX_OP(QLinearBinary, "QLinearAdd", {1}, kMicrosoftDomain);
ORTX_OP(QLinearBinary, "QLinearMul", {1}, kMicrosoftDomain);
ORTX_OP(QLinearWhere, "QLinearWhere", {1}, kMicrosoftDomain);
ORTX_OP(QLinearConcat, "QLinearConcat", {1}, kMicrosoftDomain);
ORTX_OP(ContribQLinearConv, "QLinearConv", {1}, kMicrosoftDomain);
ORTX_OP(QGemm, "QGemm", {1}, kMicrosoftDomain);
ORTX_OP(QAttention, "QAttention", {1}, kMicrosoftDomain);
ORTX_OP(QEmbedLayerNormalization, "QEmbedLayerNormalization", {1}, kMicrosoftDomain);

}  // namespace ortx
