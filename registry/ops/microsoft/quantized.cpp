// ONNX Runtime's operators for quantised weights.
#include "registry/ops/microsoft/quantized.h"

#include <algorithm>

#include "engine/support/parallel.h"
#include "registry/ops/helpers/operands.h"
#include "registry/ops/onnx/quantize.h"

namespace ortx {
namespace {

constexpr DTypeSet kByteTypes{DType::i8, DType::u8};

int64_t bind_bits(Attributes& attributes) {
  const auto bits = attributes.get<int64_t>("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) throw ModelError("bits is {}, but must be 2, 4 or 8", bits);
  return bits;
}

int64_t block_count(int64_t length, int64_t block_size) { return checked_add(length, block_size - 1) / block_size; }

Doubles unpack(const Tensor& bytes, int64_t bits) {
  Doubles codes;
  codes.reserve(bytes.size() * 8 / bits);
  for (const int64_t byte : bytes.to<int64_t>())
    for (int64_t shift = 0; shift < 8; shift += bits)
      codes.push_back(static_cast<double>(byte >> shift & ((1 << bits) - 1)));
  return codes;
}

// Adds input i, if it is given, to each row of y.
ValueId with_bias(Decomposer& graph, ValueId y, size_t i) {
  const Shape shape = graph.shape(y);
  check_optional_shape(graph.inputs(), i, "bias", {shape.empty() ? Size(1) : shape.back()});
  return with_optional(graph, "Add", y, graph.input(i));
}

struct MatMulNBits {
  static constexpr std::string_view kName = "MatMulNBits";
  ExpandCodes expand;
  int64_t columns;

  static MatMulNBits bind(Attributes& attributes, int) {
    attributes.ignore("accuracy_level");  // A lower bound, and ortx keeps the input's own precision.
    if (attributes.flag("weight_prepacked"))
      throw UnsupportedError("its weights are in a layout private to ONNX Runtime");
    const auto size = [&](std::string_view name) {
      return require_at_least(1, attributes.require<int64_t>(name), name);
    };
    const MatMulNBits op{{size("K"), bind_bits(attributes), size("block_size")}, size("N")};
    divide_evenly(op.expand.block_size, 8, "block_size");
    return op;
  }
  Types types(const Types& inputs) const {
    const DTypeSet real = leading_float(inputs);
    check_types(inputs, {real, {DType::u8}, real, real | DTypeSet{DType::u8}, {DType::i32}, real});
    return {inputs[0]};
  }
  // Files hold these flat, or with an axis for the blocks.
  ValueId as_rows(Decomposer& graph, size_t i, std::string_view name, int64_t width) const {
    const Tensor& given = graph.inputs()[i];
    if (given.size() != checked_multiply(columns, width))
      throw ModelError("{} is {}, but must have {} by {} elements", name, describe(given), columns, width);
    return graph.reshape(graph.input(i), {columns, width});
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    Shape shape = inputs.shape(0);
    if (shape.empty() || shape.back() != expand.length)
      throw ModelError("A has shape {}, but must end in K, {}", describe(shape), expand.length);
    shape.back() = columns;
    if (inputs[1].size() == 0)  // An adapter that is switched off.
      return {with_bias(graph, zeros(graph, inputs[0].type(), shape), 5)};

    const int64_t blocks = block_count(expand.length, expand.block_size);
    ValueIds operands{as_rows(graph, 1, "B", checked_multiply(blocks, expand.block_size / 8 * expand.bits)),
                      as_rows(graph, 2, "scales", blocks), kNoValue, graph.input(4)};
    if (inputs.has(3))
      operands[2] =
          as_rows(graph, 3, "zero_points", is_float(inputs[3].type()) ? blocks : ceil_div(blocks, 8 / expand.bits));
    if (inputs.has(4))
      require_at_least(expand.length, require_shape(inputs, 4, "g_idx", {kAnySize})[0], "g_idx's size");
    const ValueId weights = graph.transpose(graph.add(make_op(expand), operands), {1, 0});
    return {with_bias(graph, graph.add("MatMul", {graph.input(0), weights}), 5)};
  }
};

// The steps of its decomposition, which gathers before it dequantises, so that the table stays small.
struct DecomposedGather : GatherBlockQuantized {
  // The first `length` codes along the last axis.
  ValueId unpacked(Decomposer& graph, ValueId bytes, int64_t length) const {
    Shape shape = graph.shape(bytes);
    shape.back() *= 8 / bits;
    const ValueId shifts = graph.cast(counting(graph, {8 / bits}, bits), DType::u8);
    const ValueId shifted =
        graph.add("BitShift", {graph.add("Unsqueeze", {bytes, graph.ints({-1})}), shifts}, {{"direction", "RIGHT"}});
    return graph.slice(graph.reshape(with_scalar(graph, "BitwiseAnd", shifted, (1 << bits) - 1), shape), -1, 0, length);
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    Shape table = inputs.shape(0);
    const int64_t rank = rank_of(table);
    const int64_t picked = normalize_axis(gather_axis, rank);
    const int64_t blocked = normalize_axis(quantize_axis, rank);
    const bool packed = inputs[0].type() == DType::u8 && bits < 8;
    if (packed && picked == rank - 1)
      throw ModelError("gather_axis is the last axis, along which the codes are packed");
    if (packed) table.back() = checked_multiply(table.back(), 8 / bits);
    const int64_t block = block_size > 0 ? block_size : std::max<int64_t>(table[blocked], 1);
    Shape parameters = table;
    parameters[blocked] = block_count(table[blocked], block);
    if (inputs[2].rank() != rank || !broadcasts_to(inputs.shape(2), parameters))
      throw ModelError("scales has shape {}, but must have {}", describe(inputs.shape(2)), describe(parameters));
    Shape stored_zeros = parameters;
    if (packed) stored_zeros.back() = ceil_div(parameters.back(), 8 / bits);
    check_optional_shape(inputs, 3, "zero_points", stored_zeros);

    // An index out of range gives zeros.
    const ValueId given = graph.reshape(graph.cast(required_input(graph, 1), DType::i64), {inputs[1].size()});
    const ValueId size = graph.ints({table[picked]});
    const ValueId wrapped =
        graph.add("Where", {with_scalar(graph, "Less", given, 0), graph.add("Add", {given, size}), given});
    const ValueId valid =
        graph.add("And", {with_scalar(graph, "GreaterOrEqual", wrapped, 0), graph.add("Less", {wrapped, size})});
    const ValueId indices = graph.add("Where", {valid, wrapped, graph.ints({0})});
    const auto gather = [&](ValueId x, ValueId at, int64_t last_size) {
      const ValueId rows = graph.add("Gather", {x, at}, {{"axis", picked}});
      return packed && graph.type(x) == DType::u8 ? unpacked(graph, rows, last_size) : rows;
    };
    const ValueId codes = gather(graph.input(0), indices, table.back());
    const ValueId blocks = picked == blocked ? graph.add("Div", {indices, graph.ints({block})}) : indices;
    const auto parameter = [&](ValueId x) {
      const ValueId rows = gather(x, blocks, parameters.back());
      return picked == blocked ? rows : Granularity{blocked, block}.spread(graph, rows, graph.shape(codes));
    };
    const ValueId scale = parameter(graph.add("Expand", {graph.input(2), graph.ints(parameters)}));
    const int middle = inputs[0].type() == DType::u8 ? 1 << (bits - 1) : 0;
    const ValueId zero = inputs.has(3) ? parameter(graph.input(3)) : graph.scalar(DType::f32, middle);
    Shape along(rank - picked, 1);
    along[0] = inputs[1].size();
    const ValueId y = graph.add(
        "Where", {graph.reshape(valid, along), dequantize(graph, codes, scale, zero), graph.scalar(DType::f32, 0)});

    table.insert(table.erase(table.begin() + picked), inputs.shape(1).begin(), inputs.shape(1).end());
    return {graph.reshape(graph.cast(y, inputs[2].type()), table)};
  }
};

struct DynamicQuantizeMatMul {
  static constexpr std::string_view kName = "DynamicQuantizeMatMul";

  static DynamicQuantizeMatMul bind(Attributes&, int) { return {}; }
  Types types(const Types& inputs) const {
    const DTypeSet real{DType::f32};
    check_types(inputs, {real, kByteTypes, real, {type_of(inputs, 1).element}, real});
    return {type_of(inputs, 0)};
  }
  ValueIds decompose(Decomposer& graph) const {
    const ValueIds a = graph.add("DynamicQuantizeLinear", {graph.input(0)}, {}, 3);
    const QuantizedMatrix b{graph.input(1), graph.input(3), required_input(graph, 2)};
    return {with_bias(graph, quantized_product(graph, {a[0], a[2], a[1]}, b), 4)};
  }
};

struct MatMulIntegerToFloat {
  static constexpr std::string_view kName = "MatMulIntegerToFloat";

  static MatMulIntegerToFloat bind(Attributes&, int) { return {}; }
  Types types(const Types& inputs) const {
    const DTypeSet real{type_of(inputs, 2).element};
    check_types(
        inputs,
        {kByteTypes, kByteTypes, kFloatTypes, real, {type_of(inputs, 0).element}, {type_of(inputs, 1).element}, real});
    return {type_of(inputs, 3)};
  }
  ValueIds decompose(Decomposer& graph) const {
    const ValueId y = quantized_product(graph, {graph.input(0), graph.input(4), graph.input(2)},
                                        {graph.input(1), graph.input(5), graph.input(3)});
    return {graph.cast(with_bias(graph, y, 6), graph.type(graph.input(2)))};
  }
};

// An LSTM with 8-bit weights, stored transposed. ONNX Runtime rounds the input and each hidden state to 8 bits as
// well; here only the input is rounded, so the recurrence is the more exact one.
struct DynamicQuantizeLstm {
  static constexpr std::string_view kName = "DynamicQuantizeLSTM";
  static constexpr size_t kLstmInputs = 8;  // Then a scale and a zero point for W, and for R.
  OpPtr lstm;

  static DynamicQuantizeLstm bind(Attributes& attributes, int) {
    return {operator_table().find({}, "LSTM")->bind("LSTM", attributes, 7)};
  }
  Types types(const Types& inputs) const {
    const DTypeSet real{DType::f32};
    check_types(inputs, {real,
                         kByteTypes,
                         kByteTypes,
                         real,
                         {DType::i32},
                         real,
                         real,
                         real,
                         real,
                         {type_of(inputs, 1).element},
                         real,
                         {type_of(inputs, 2).element}});
    return Types(3, type_of(inputs, 0));
  }
  static ValueId weights(Decomposer& graph, size_t i) {
    const Shape shape = require_shape(graph.inputs(), i, "W or R", Shape(3, kAnySize));
    const auto parameter = [&](size_t k) {
      const bool per_gate = graph.inputs()[k].rank() == 2;
      require_shape(graph.inputs(), k, "a scale or zero point", per_gate ? Shape{shape[0], shape[2]} : Shape{shape[0]});
      return graph.reshape(graph.input(k), {shape[0], 1, per_gate ? shape[2] : Size(1)});
    };
    const size_t scale = kLstmInputs + 2 * (i - 1);
    return graph.transpose(dequantize(graph, graph.input(i), parameter(scale), parameter(scale + 1)), {0, 2, 1});
  }
  ValueIds decompose(Decomposer& graph) const {
    const ValueIds x = graph.add("DynamicQuantizeLinear", {graph.input(0)}, {}, 3);
    ValueIds operands{dequantize(graph, x[0], x[1], x[2]), weights(graph, 1), weights(graph, 2)};
    while (operands.size() < kLstmInputs) operands.push_back(graph.input(operands.size()));
    return graph.add(lstm, operands, 3);
  }
};

}  // namespace

GatherBlockQuantized GatherBlockQuantized::bind(Attributes& attributes, int) {
  return {attributes.get<int64_t>("gather_axis", 0), attributes.get<int64_t>("quantize_axis", 1),
          require_at_least(0, attributes.get<int64_t>("block_size", 128), "block_size"), bind_bits(attributes)};
}

Types GatherBlockQuantized::types(const Types& inputs) {
  const DTypeSet codes = (kNarrowTypes - DTypeSet{DType::f8e8m0}) | DTypeSet{DType::u8};
  check_types(inputs, {codes, {DType::i32, DType::i64}, kFloatTypes, {type_of(inputs, 0).element}});
  return {type_of(inputs, 2)};
}

ValueIds GatherBlockQuantized::decompose(Decomposer& graph) const { return DecomposedGather{*this}.decompose(graph); }

void ExpandCodes::reference(const Inputs& inputs, Outputs& outputs) const {
  const int64_t count = inputs.shape(kScales)[1];
  Ints blocks = inputs.has(kBlocks) ? inputs[kBlocks].to<int64_t>() : iota(length);
  blocks.resize(length);
  for (int64_t& block : blocks) {
    if (!inputs.has(kBlocks)) block /= block_size;
    if (block < 0 || block >= count) throw ModelError("{}", kBadBlock);
  }
  parallel_for(inputs.shape(kCodes)[0], 16, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const Doubles scales = inputs[kScales].row(row).to<double>();
      Doubles zero_points(count, 1 << (bits - 1));
      if (inputs.has(kZeroPoints)) {
        const Tensor stored = inputs[kZeroPoints].row(row);
        zero_points = is_float(stored.type()) ? stored.to<double>() : unpack(stored, bits);
      }
      Doubles values = unpack(inputs[kCodes].row(row), bits);
      values.resize(length);
      for (int64_t k = 0; k < length; ++k) values[k] = (values[k] - zero_points[blocks[k]]) * scales[blocks[k]];
      outputs[0].write<double>(row * length, values);
    }
  });
}

ORTX_OP(MatMulNBits, "MatMulNBits", {1}, kMicrosoftDomain);
ORTX_OP(GatherBlockQuantized, "GatherBlockQuantized", {1}, kMicrosoftDomain);
ORTX_OP(DynamicQuantizeMatMul, "DynamicQuantizeMatMul", {1}, kMicrosoftDomain);
ORTX_OP(DynamicQuantizeLstm, "DynamicQuantizeLSTM", {1}, kMicrosoftDomain);
ORTX_OP(MatMulIntegerToFloat, "MatMulIntegerToFloat", {1}, kMicrosoftDomain);

}  // namespace ortx
