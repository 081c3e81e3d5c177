// Mixtures of experts, and the clamped SwiGLU that they share with its own operator.
#include <array>
#include <limits>

#include "registry/ops/helpers/delegation.h"
#include "registry/ops/helpers/operands.h"
#include "registry/ops/onnx/grouped_matmul.h"

namespace ortx {
namespace {

// gate * sigmoid(alpha * gate) * (linear + beta), with both inputs limited first.
struct ClampedSwiGlu {
  double alpha = 1;
  double beta = 0;
  std::optional<double> limit;
  bool limits_activation = false;     // The gate is limited after its activation instead.
  DType rounding = DType::undefined;  // What the activation is rounded to.

  static ClampedSwiGlu bind(Attributes& attributes) {
    return {.alpha = attributes.get<double>("activation_alpha", 1),
            .beta = attributes.get<double>("activation_beta", 0)};
  }
  ValueId apply(Decomposer& graph, ValueId gate, ValueId linear) const {
    const auto capped = [&](ValueId x) { return limit ? with_scalar(graph, "Min", x, *limit) : x; };
    ValueId activated = graph.add("Swish", {limits_activation ? gate : capped(gate)}, {{"alpha", alpha}});
    if (limits_activation) activated = capped(activated);
    if (rounding != DType::undefined) activated = graph.cast(graph.cast(activated, rounding), graph.type(gate));
    if (limit) linear = with_scalar(graph, "Max", capped(linear), -*limit);
    return graph.add("Mul", {activated, beta == 0 ? linear : with_scalar(graph, "Add", linear, beta)});
  }
};

struct ContribSwiGlu {
  static constexpr std::string_view kName = "SwiGLU";
  ClampedSwiGlu swiglu;
  bool rounds;

  static ContribSwiGlu bind(Attributes& attributes, int) {
    ContribSwiGlu op{ClampedSwiGlu::bind(attributes), attributes.flag("round_activation")};
    if (const auto limit = attributes.get<double>("limit", 0); limit > 0) op.swiglu.limit = limit;
    return op;
  }
  static Types types(const Types& inputs) {
    const DTypeSet real = leading_float(inputs);
    check_types(inputs, {real, real});
    return {inputs[0]};
  }
  ValueIds decompose(Decomposer& graph) const {
    const Inputs& inputs = graph.inputs();
    check_optional_shape(inputs, 1, "up", inputs.shape(0));
    const auto half = [&](size_t i) {
      return widened(
          graph, inputs.has(1) ? graph.input(i) : last_axis_part(graph, graph.input(0), static_cast<int64_t>(i), 2));
    };
    ClampedSwiGlu rounded = swiglu;
    if (rounds) rounded.rounding = inputs[0].type();
    return {graph.cast(rounded.apply(graph, half(0), half(1)), inputs[0].type())};
  }
};

// One layer of every expert: weights of [experts, outputs, inputs], and perhaps biases.
struct Layer {
  ValueId weights = kNoValue;
  ValueId bias = kNoValue;
};

// Each token goes through the experts with its k highest router scores. Only their weights are read.
struct Mixture {
  enum class Activation : uint8_t { relu, gelu, silu, identity, relu2, swiglu, geglu };
  enum class Fusion : uint8_t { none, interleaved, halves };  // How the first layer holds a gate and a linear part.

  int64_t chosen;
  bool normalizes;
  Activation activation;
  Fusion fusion;
  ClampedSwiGlu swiglu;

  static Mixture bind(Attributes& attributes) {
    if (attributes.flag("use_sparse_mixer")) throw UnsupportedError("use_sparse_mixer is not implemented");
    const auto fusion = attributes.get<int64_t>("swiglu_fusion", 0);
    if (fusion < 0 || fusion > 2) throw ModelError("swiglu_fusion is {}, but must be 0, 1 or 2", fusion);
    Mixture mixture{.chosen = require_at_least(1, attributes.get<int64_t>("k", 1), "k"),
                    .normalizes = attributes.flag("normalize_routing_weights"),
                    .activation = attributes.choice<Activation>(
                        "activation_type", {"relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu"}),
                    .fusion = static_cast<Fusion>(fusion),
                    .swiglu = ClampedSwiGlu::bind(attributes)};
    mixture.swiglu.limit = attributes.find<double>("swiglu_limit");
    mixture.swiglu.limits_activation = attributes.flag("swiglu_limit_after_activation");
    return mixture;
  }

  // The gated activations take both of their inputs from the first layer, unless there is a third.
  bool is_fused(bool has_third) const { return activation >= Activation::swiglu && !has_third; }

  ValueId activate(Decomposer& graph, ValueId x, ValueId linear) const {
    if (is_fused(linear != kNoValue)) {
      const auto part = [&](int64_t i) {
        return fusion == Fusion::halves ? last_axis_part(graph, x, i, 2) : graph.slice(x, -1, i, INT64_MAX, 2);
      };
      linear = part(1);
      x = part(0);
    }
    switch (activation) {
      case Activation::swiglu: return swiglu.apply(graph, x, linear);
      case Activation::relu: x = graph.add("Relu", {x}); break;
      case Activation::relu2: x = with_scalar(graph, "Pow", graph.add("Relu", {x}), 2); break;
      case Activation::silu: x = graph.add("Swish", {x}); break;
      case Activation::gelu:
      case Activation::geglu: x = graph.add("Gelu", {x}, {{"approximate", "tanh"}}); break;
      case Activation::identity: break;
    }
    return with_optional(graph, "Mul", x, linear);
  }

  // The shares of the chosen experts and their numbers, both [tokens, k]. `given` replaces the scores' softmax.
  std::pair<ValueId, ValueId> route(Decomposer& graph, ValueId given) const {
    const ValueId scores = widened(graph, graph.input(1));
    const ValueId experts = graph.add("TopK", {scores, graph.ints({chosen})}, {}, 2)[1];
    const ValueId all = given == kNoValue ? graph.add("Softmax", {scores}) : widened(graph, given);
    const ValueId shares = graph.add("GatherElements", {all, experts}, {{"axis", 1}});
    if (!normalizes) return {shares, experts};
    const ValueId total = graph.add("ReduceSum", {shares, graph.ints({1})});
    const ValueId is_zero = with_scalar(graph, "Equal", total, 0);
    return {graph.add("Div", {shares, graph.add("Where", {is_zero, graph.scalar(graph.type(total), 1), total})}),
            experts};
  }

  // `layer(i, depth)` gives layer i, whose rows have `depth` elements. The third may have no weights.
  template <class Layers>
  ValueId mix(Decomposer& graph, const Layers& layer, ValueId given_shares = kNoValue) const {
    const Tensor& x = graph.inputs()[0];
    require_at_least(2, x.rank(), "the input's rank");
    const int64_t hidden = x.shape().back();
    const int64_t tokens = element_count(x.shape(), 0, x.rank() - 1);
    const int64_t expert_count = require_shape(graph.inputs(), 1, "router_probs", {tokens, kAnySize})[1];
    const auto [shares, experts] = route(graph, given_shares);
    const auto product = [&](ValueId rows, ValueId groups, const Layer& by) {
      if (by.weights == kNoValue) return kNoValue;
      if (graph.shape(by.weights)[0] != expert_count)
        throw ModelError("the router scores {} experts, but the weights are {}", expert_count,
                         describe(graph.shape(by.weights)));
      return widened(graph, graph.add(make_op(GroupedMatMul{.transposed = true}), {rows, by.weights, groups, by.bias}));
    };

    const ValueId rows = graph.reshape(graph.input(0), {tokens, hidden});
    const ValueId inner =
        activate(graph, product(rows, experts, layer(0, hidden)), product(rows, experts, layer(2, hidden)));
    const int64_t width = graph.shape(inner)[2];
    const ValueId results = product(graph.reshape(graph.cast(inner, x.type()), {tokens * chosen, width}),
                                    graph.reshape(experts, {tokens * chosen, 1}), layer(1, width));
    const ValueId weighted = graph.add(
        "Mul", {graph.reshape(results, {tokens, chosen, hidden}), graph.reshape(shares, {tokens, chosen, 1})});
    return graph.reshape(graph.cast(graph.add("ReduceSum", {weighted, graph.ints({1})}), x.type()), x.shape());
  }
};

// Input i as [experts, outputs, row]. Older files declare the last two sizes swapped, over the same bytes.
ValueId expert_rows(Decomposer& graph, size_t i, int64_t row) {
  const Shape shape = require_shape(graph.inputs(), i, "the experts' weights", Shape(3, kAnySize));
  const int64_t outputs = divide_evenly(element_count(shape, 1, 3), row, "the size of an expert's weights");
  return graph.reshape(graph.input(i), {shape[0], outputs, row});
}

struct MoE {
  static constexpr std::string_view kName = "MoE";
  Mixture mixture;

  static MoE bind(Attributes& attributes, int) { return {Mixture::bind(attributes)}; }
  static Types types(const Types& inputs) {
    const DTypeSet real = leading_float(inputs);
    check_types(inputs, {real, real, real, real, real, real, real, real});
    return {inputs[0]};
  }
  ValueIds decompose(Decomposer& graph) const {
    return {mixture.mix(graph, [&](size_t layer, int64_t depth) {
      const size_t weights = 2 + 2 * layer;
      if (layer == 2 && !graph.inputs().has(weights)) return Layer{};
      return Layer{expert_rows(graph, weights, depth), graph.input(weights + 1)};
    })};
  }
};

// Each layer has codes, scales and a bias from input 2 on. The zero points of all three follow.
struct QMoE {
  static constexpr std::string_view kName = "QMoE";
  static constexpr size_t kFirstZeroPoints = 11;
  static constexpr size_t kRouterWeights = 14;
  Mixture mixture;
  std::array<int64_t, 3> bits;

  static QMoE bind(Attributes& attributes, int) {
    if (const auto kind = attributes.get<std::string>("quant_type", "int"); kind != "int")
      throw UnsupportedError("quant_type {:?} is not implemented", kind);
    if (attributes.get<int64_t>("weights_prepacked", -1) == 1)
      throw UnsupportedError("its weights are in a layout private to ONNX Runtime");
    attributes.ignore("accuracy_level");  // A lower bound.
    attributes.ignore("block_size");      // The scales' shape says the same.
    QMoE op{Mixture::bind(attributes)};
    for (size_t layer = 0; layer < op.bits.size(); ++layer) {
      const auto bits = attributes.get<int64_t>(fmt::format("fc{}_expert_weight_bits", layer + 1),
                                                attributes.get<int64_t>("expert_weight_bits", 4));
      if (bits != 2 && bits != 3 && bits != 4 && bits != 8)
        throw ModelError("the weights have {} bits, but must have 2, 3, 4 or 8", bits);
      op.bits[layer] = bits;
    }
    return op;
  }
  static Types types(const Types& inputs) {
    const DTypeSet real = leading_float(inputs);
    const DTypeSet codes{DType::u8};
    check_types(inputs, {real, real, codes, kFloatTypes, real, codes, kFloatTypes, real, codes, kFloatTypes, real,
                         codes, codes, codes, real});
    return {inputs[0]};
  }

  ValueId weights_of(Decomposer& graph, size_t layer, int64_t depth) const {
    const Inputs& inputs = graph.inputs();
    const size_t first = 2 + 3 * layer;
    const auto unpacked = [&](ValueId bytes, int64_t count) {
      return graph.add("Unpack", {bytes, graph.ints({count})}, {{"bits", bits[layer]}});
    };
    const ValueId codes = unpacked(expert_rows(graph, first, ceil_div(depth * bits[layer], 8)), depth);
    const Shape shape = graph.shape(codes);
    const bool blocked = inputs[first + 1].rank() == 3;
    const Shape scales = require_shape(inputs, first + 1, "the scales",
                                       blocked ? Shape{shape[0], shape[1], kAnySize} : Shape{shape[0], shape[1]});
    const int64_t blocks = blocked ? int64_t{scales[2]} : 1;
    const auto by_block = [&](ValueId x, int64_t size) { return graph.reshape(x, {shape[0], shape[1], blocks, size}); };

    ValueId zero = graph.scalar(DType::f32, 1 << (bits[layer] - 1));
    if (inputs.has(kFirstZeroPoints + layer))
      zero = by_block(unpacked(graph.input(kFirstZeroPoints + layer), scales.back()), 1);
    const ValueId real = graph.cast(by_block(codes, divide_evenly(depth, blocks, "a row's length")), DType::f32);
    const ValueId weights =
        with_optional(graph, "Mul", with_optional(graph, "Sub", real, zero), by_block(graph.input(first + 1), 1));
    return graph.reshape(graph.cast(weights, inputs[0].type()), shape);
  }
  ValueIds decompose(Decomposer& graph) const {
    check_optional_shape(graph.inputs(), kRouterWeights, "router_weights", graph.inputs().shape(1));
    const auto layers = [&](size_t layer, int64_t depth) {
      if (layer == 2 && !graph.inputs().has(2 + 3 * layer)) return Layer{};
      return Layer{weights_of(graph, layer, depth), graph.input(4 + 3 * layer)};
    };
    return {mixture.mix(graph, layers, graph.input(kRouterWeights))};
  }
};

}  // namespace

ORTX_OP(ContribSwiGlu, "SwiGLU", {1}, kMicrosoftDomain);
ORTX_OP(MoE, "MoE", {1}, kMicrosoftDomain);
ORTX_OP(QMoE, "QMoE", {1}, kMicrosoftDomain);

}  // namespace ortx
