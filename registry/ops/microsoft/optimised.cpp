// What a model has once ONNX Runtime has optimised and saved it, for convolutional networks and for diffusion.
#include <algorithm>
#include <array>

#include "registry/ops/helpers/delegation.h"
#include "registry/ops/helpers/operands.h"
#include "registry/ops/onnx/norm.h"
#include "registry/ops/onnx/pointwise.h"
#include "registry/ops/onnx/views.h"

namespace ortx {
namespace {

// The activation that an attribute names, with `parameters` for its attributes in their order. Null if there is none.
OpPtr bind_activation(Attributes& attributes, const Doubles& parameters) {
  constexpr std::array<std::string_view, 13> kStandard{
      "Relu", "Tanh", "Sigmoid",  "LeakyRelu", "HardSigmoid",     "HardSwish", "Elu",
      "Selu", "Celu", "Softplus", "Softsign",  "ThresholdedRelu", "Mish"};
  const auto name = attributes.get<std::string>("activation", "");
  if (name.empty()) return nullptr;
  if (name == "Clip") {
    if (parameters.size() != 2) throw ModelError("the activation Clip needs its two bounds as parameters");
    return make_op(Pointwise{.function = "ClipBetween", .parameters = parameters});
  }
  if (name == "ScaledTanh" || name == "ParametricSoftplus") {
    if (parameters.size() != 2) throw ModelError("the activation {} needs two parameters", name);
    return bind_newest(name, {{"alpha", parameters[0]}, {"beta", parameters[1]}});
  }
  if (std::ranges::find(kStandard, name) == kStandard.end())
    throw UnsupportedError("the activation {:?} is not implemented", name);
  Pointwise activation = *bind_newest(name)->as<Pointwise>();
  std::copy_n(parameters.begin(), std::min(parameters.size(), activation.parameters.size()),
              activation.parameters.begin());
  return make_op(activation);
}

// The operator on the first `count` inputs, of which the node may list fewer.
ValueId on_inputs(Decomposer& graph, const OpPtr& op, size_t count) {
  ValueIds operands;
  for (size_t i = 0; i < std::min(count, graph.inputs().size()); ++i) operands.push_back(graph.input(i));
  return graph.add(op, operands);
}

// FusedConv, whose fourth input is added before the activation, and FusedGemm.
struct ActivatedProduct {
  std::string_view name;
  OpPtr product;
  OpPtr activation;

  static ActivatedProduct bind(std::string_view name, Attributes& attributes, int) {
    if (name == "FusedConv")
      return {name, bind_delegate("Conv", attributes),
              bind_activation(attributes, attributes.get<Doubles>("activation_params", {}))};
    Doubles parameters;
    for (const std::string_view parameter : {"activation_alpha", "activation_beta", "activation_gamma"})
      if (const auto value = attributes.find<double>(parameter)) parameters.push_back(*value);
    return {name, bind_delegate("Gemm", attributes), bind_activation(attributes, parameters)};
  }
  Types types(const Types& inputs) const {
    const DTypeSet real = leading_float(inputs);
    name == "FusedConv" ? check_types(inputs, {real, real, real, real}) : check_types(inputs, {real, real, real});
    return {type_of(inputs, 1)};
  }
  ValueIds decompose(Decomposer& graph) const {
    const ValueId y = on_inputs(graph, product, 3);
    check_optional_shape(graph.inputs(), 3, "Z", graph.shape(y));
    const ValueId sum = with_optional(graph, "Add", y, graph.input(3));
    return {activation ? graph.add(activation, {sum}) : sum};
  }
};

// Its weights are channels-last too.
struct NhwcConv {
  static constexpr std::string_view kName = "NhwcConv";
  OpPtr conv;

  static NhwcConv bind(Attributes& attributes, int) { return {bind_delegate("Conv", attributes)}; }
  static Types types(const Types& inputs) {
    const DTypeSet real = leading_float(inputs);
    check_types(inputs, {real, real, real});
    return {type_of(inputs, 1)};
  }
  ValueIds decompose(Decomposer& graph) const {
    const ValueIds operands{to_channels_first(graph, graph.input(0)), to_channels_first(graph, graph.input(1)),
                            graph.input(2)};
    return {to_channels_last(graph, graph.add(conv, operands))};
  }
};

// What the optimiser makes of a MaxPool between quantised convolutions.
struct NhwcMaxPool {
  static constexpr std::string_view kName = "NhwcMaxPool";
  OpPtr pool;

  static NhwcMaxPool bind(Attributes& attributes, int) { return {bind_delegate("MaxPool", attributes)}; }
  static Types types(const Types& inputs) {
    check_types(inputs, {{DType::i8, DType::u8}});
    return {type_of(inputs, 0)};
  }
  ValueIds decompose(Decomposer& graph) const {
    return {to_channels_last(graph, graph.add(pool, {to_channels_first(graph, graph.input(0))}))};
  }
};

// GroupNorm, and SkipGroupNorm, which first adds a skip and a bias and can give that sum too.
struct ContribGroupNorm {
  enum Input : uint8_t { kInput, kGamma, kBeta, kSkip, kBias };
  std::string_view name;
  GroupNormalize norm;
  bool silu;
  bool channels_last;

  static ContribGroupNorm bind(std::string_view name, Attributes& attributes, int) {
    const auto activation = attributes.require<int64_t>("activation");
    if (activation != 0 && activation != 1) throw ModelError("activation is {}, but must be 0 or 1", activation);
    return {.name = name,
            .norm = {.groups = require_at_least(1, attributes.require<int64_t>("groups"), "groups"),
                     .epsilon = attributes.get<double>("epsilon", 1e-5F)},
            .silu = activation == 1,
            .channels_last = attributes.flag("channels_last", true)};
  }
  Types types(const Types& inputs) const {
    const DTypeSet real = leading_float(inputs);
    type_of(inputs, name == "GroupNorm" ? kBeta : kSkip);
    name == "GroupNorm" ? check_types(inputs, {real, kFloatTypes, kFloatTypes})
                        : check_types(inputs, {real, kFloatTypes, kFloatTypes, real, real});
    return Types(name == "GroupNorm" ? 1 : 2, inputs[kInput]);
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const auto first = [&](ValueId x) { return channels_last ? to_channels_first(graph, x) : x; };
    const auto result = [&](ValueId x) {
      return graph.cast(channels_last ? to_channels_last(graph, x) : x, inputs[kInput].type());
    };
    require_shape(inputs, kInput, "X", Shape(4, kAnySize));
    ValueId sum = widened(graph, first(graph.input(kInput)));
    const Shape shape = graph.shape(sum);
    if (inputs.has(kSkip)) {
      const ValueId skip = inputs.shape(kSkip) == Shape{shape[0], shape[1]}
                               ? graph.reshape(graph.input(kSkip), {shape[0], shape[1], 1, 1})
                               : first(graph.input(kSkip));
      if (inputs[kSkip].rank() % 2 != 0 || !broadcasts_to(graph.shape(skip), shape))
        throw ModelError("skip is {}, which does not fit X, {}", describe(inputs[kSkip]), describe(inputs[kInput]));
      sum = with_optional(graph, "Add", sum, skip);
    }
    check_optional_shape(inputs, kBias, "bias", {shape[1]});
    if (inputs.has(kBias)) sum = with_optional(graph, "Add", sum, graph.reshape(graph.input(kBias), {shape[1], 1, 1}));

    const auto parameter = [&](Input i) { return graph.cast(required_input(graph, i), graph.type(sum)); };
    const ValueId y = graph.add(make_op(norm), {sum, parameter(kGamma), parameter(kBeta)});
    return {result(silu ? graph.add("Swish", {y}) : y), result(sum)};
  }
};

// BiasAdd, which adds a skip as well, and BiasSplitGelu, which gates the first half with the Gelu of the second.
struct BiasedRows {
  std::string_view name;

  static BiasedRows bind(std::string_view name, Attributes&, int) { return {name}; }
  Types types(const Types& inputs) const {
    const DTypeSet real = leading_float(inputs);
    name == "BiasAdd" ? check_types(inputs, {real, real, real}) : check_types(inputs, {real, real});
    return {inputs[0]};
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    const Shape shape = require_shape(inputs, 0, "X", Shape(3, kAnySize));
    require_shape(inputs, 1, "bias", {shape[2]});
    const ValueId sum = with_optional(graph, "Add", widened(graph, graph.input(0)), graph.input(1));
    if (name == "BiasAdd") {
      require_shape(inputs, 2, "skip", shape);
      return {graph.cast(with_optional(graph, "Add", sum, graph.input(2)), inputs[0].type())};
    }
    const ValueId gate = graph.add("Gelu", {last_axis_part(graph, sum, 1, 2)});
    return {graph.cast(graph.add("Mul", {last_axis_part(graph, sum, 0, 2), gate}), inputs[0].type())};
  }
};

// The bias has fewer rows than the data. Each serves a run of neighbouring rows, or else they take turns.
struct BiasSoftmax {
  static constexpr std::string_view kName = "BiasSoftmax";
  int64_t axis;
  bool neighbours_share;

  static BiasSoftmax bind(Attributes& attributes, int) {
    return {attributes.get<int64_t>("axis", 1), attributes.require<int64_t>("is_inner_broadcast") != 0};
  }
  static Types types(const Types& inputs) {
    const DTypeSet real = leading_float(inputs);
    check_types(inputs, {real, real});
    return {type_of(inputs, 1)};
  }
  ValueIds decompose(Decomposer& graph) const {
    const Tensor& x = graph.inputs()[0];
    const Rows rows = rows_from(x.shape(), axis);
    if (x.size() == 0) return {graph.input(0)};
    const int64_t own = divide_evenly(graph.inputs()[1].size(), rows.length, "the size of the bias");
    const int64_t sharing = divide_evenly(rows.count(), own, "the number of rows");
    const auto grouped = [&](ValueId values, int64_t others) {
      const Shape shape = neighbours_share ? Shape{own, others, rows.length} : Shape{others, own, rows.length};
      return widened(graph, graph.reshape(values, shape));
    };
    const ValueId sum = graph.add("Add", {grouped(graph.input(0), sharing), grouped(graph.input(1), 1)});
    return {graph.reshape(graph.cast(graph.add("Softmax", {sum}), x.type()), x.shape())};
  }
};

}  // namespace

ORTX_OP(ActivatedProduct, "FusedConv", {1}, kMicrosoftDomain);
ORTX_OP(ActivatedProduct, "FusedGemm", {1}, kMicrosoftDomain);
ORTX_OP(NhwcConv, "NhwcConv", {1}, kMicrosoftDomain);
ORTX_OP(NhwcMaxPool, "NhwcMaxPool", {1}, kMicrosoftDomain);
ORTX_OP(ContribGroupNorm, "GroupNorm", {1}, kMicrosoftDomain);
ORTX_OP(ContribGroupNorm, "SkipGroupNorm", {1}, kMicrosoftDomain);
ORTX_OP(BiasedRows, "BiasAdd", {1}, kMicrosoftDomain);
ORTX_OP(BiasedRows, "BiasSplitGelu", {1}, kMicrosoftDomain);
ORTX_OP(BiasSoftmax, "BiasSoftmax", {1}, kMicrosoftDomain);
// They mark where ONNX Runtime crossed between its devices, which says nothing of where ortx does.
ORTX_OP(Identity, "MemcpyToHost", {1});
ORTX_OP(Identity, "MemcpyFromHost", {1});

}  // namespace ortx
