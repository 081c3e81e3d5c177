// The passes for quantised models. The reference runs each graph before and after them.
#include "engine/graph/reference.h"
#include "registry/rewrites/fused.h"
#include "registry/rewrites/quantized/with_quantizer.h"
#include "tests/support/devices.h"
#include "tests/support/quantized_sketch.h"
#include "tests/support/rewritten.h"

namespace ortx::test {
namespace {

constexpr Tolerance kOneCode{.absolute = 1};
constexpr Encoding kSigned{DType::i8, 0.0113};
constexpr Encoding kShifted{DType::u8, 0.0171, 119};
constexpr Encoding kRectified{DType::i8, 0.0059, -128};

struct Reasons : PlanObserver {
  std::string text;

  void after_pass(std::string_view /*pass*/, const Graph& /*graph*/) override {}
  void declined(std::string_view /*by*/, const Origins& /*nodes*/, std::string_view why) override { text += why; }
};

// A kernel by its first operator, and the type that it stores.
std::string describe_kernel(const Graph& graph, const Node& node) {
  const OpPtr inner = without_quantizer(node.op);
  const Operator& op = *inner;
  const auto* fused = op.as<Fused>();
  const ValueId result = node.outputs[node.op->as<WithQuantizer>() ? 1 : 0];
  return fmt::format("{}:{}", fused ? fused->body->nodes[0].op->name() : op.name(), graph.type(result).element);
}

// `kernels` are those that run each time. Returns why any pass declined.
std::string check_rewrite(Sketch& sketch, ValueId output, std::string_view kernels,
                          std::optional<Tolerance> tolerance = kOneCode) {
  sketch.graph.outputs = {output};
  const auto reasons = std::make_shared<Reasons>();
  const auto claim = [](const Node& node) {
    return node.op->name() == "DynamicQuantizeLinear" ? Claim::certain : Claim::none;
  };
  const Graph graph = rewritten(sketch, claim, tolerance, {.observer = reasons});
  Strings found;
  const std::vector<Variability> variability = find_variability(graph).nodes;
  for (size_t i = 0; i < graph.nodes.size(); ++i)
    if (!graph.nodes[i].op->traits().is_view && variability[i] == Variability::per_run)
      found.push_back(describe_kernel(graph, graph.nodes[i]));
  CHECK(fmt::format("{}", fmt::join(found, " ")) == std::string(kernels));
  return reasons->text;
}

ValueId real_input(QuantizedSketch& s, const Shape& shape, const Encoding& from) {
  return s.dequantize(s.input(random_codes(from.type, shape)), from);
}

ValueId conv(QuantizedSketch& s, ValueId x, int64_t channels = 8) {
  return s.add("Conv", {x, s.quantized_weights({8, channels, 3, 3}, 0), s.weights({8})}, {{"pads", Ints{1, 1, 1, 1}}});
}

ValueId linear(QuantizedSketch& s, ValueId x) {
  return s.add("Add", {s.add("MatMul", {x, s.quantized_weights({32, 32}, 1)}), s.weights({32})});
}

TEST_CASE("quantised residual blocks keep every tensor in 8 bits") {
  QuantizedSketch s;
  const ValueId x = real_input(s, {2, 8, 6, 6}, kShifted);
  const ValueId shortcut = s.round_trip(conv(s, x), kSigned);
  const ValueId inner = s.round_trip(s.add("Relu", {s.round_trip(conv(s, x), kSigned)}), kSigned);
  const ValueId sum = s.add("Add", {s.round_trip(conv(s, inner), kShifted), shortcut});
  check_rewrite(s, s.quantize(s.add("Relu", {sum}), kShifted),
                "QuantizedConv:int8 QuantizedConv:int8 QuantizedConv:uint8");
  check_graph(s.graph, s.inputs, {}, kOneCode);
}

TEST_CASE("quantised codes go through pools, splits and joins as they are") {
  QuantizedSketch s;
  const ValueId x = s.round_trip(conv(s, real_input(s, {1, 8, 6, 6}, kSigned)), kRectified);
  const ValueId pooled =
      s.round_trip(s.add("MaxPool", {x}, {{"kernel_shape", Ints{3, 3}}, {"pads", Ints{1, 1, 1, 1}}}), kRectified);
  const ValueId joined = s.round_trip(s.add("Concat", {s.slice(x, 1, 0, 4), pooled}, {{"axis", 1}}), kRectified);
  // A zero point of -128 is gone, and the codes are uint8.
  check_rewrite(s, s.quantize(conv(s, joined, 12), kSigned),
                "QuantizedConv:uint8 MaxPool:uint8 Concat:uint8 QuantizedConv:int8");
}

TEST_CASE("quantised images are padded with their zero point") {
  QuantizedSketch s;
  const ValueId x = s.round_trip(conv(s, real_input(s, {1, 8, 6, 6}, kSigned)), kRectified);
  const ValueId y = conv(s, s.add("Pad", {x, s.ints({0, 0, 1, 0, 0, 0, 2, 1})}));
  check_rewrite(s, s.quantize(y, kSigned), "QuantizedConv:uint8 Pad:uint8 QuantizedConv:int8");
}

TEST_CASE("quantised averages are sums of codes") {
  QuantizedSketch s;
  SUBCASE("a small window") {
    const ValueId y = s.add("AveragePool", {real_input(s, {2, 4, 6, 6}, kShifted)},
                            {{"kernel_shape", Ints{3, 3}}, {"pads", Ints{1, 1, 1, 1}}, {"count_include_pad", 1}});
    check_rewrite(s, s.quantize(y, kSigned), "QuantizedConv:int8");
  }
  SUBCASE("a large image") {
    const ValueId y = s.add("GlobalAveragePool", {real_input(s, {2, 4, 12, 12}, kShifted)});
    check_rewrite(s, y, "SumCodes:int32 Sub:float32", std::nullopt);
    check_graph(s.graph, s.inputs);
  }
}

TEST_CASE("quantised embeddings stay in 8 bits") {
  QuantizedSketch s;
  for (const int64_t axis : {0, 1}) {
    const ValueId rows = s.add("Gather", {s.quantized_weights({10, 8}, axis), s.input(int64s({3}, {7, 0, 2}))});
    check_rewrite(s, rows,
                  axis == 0 ? "Gather:float32 Gather:int8 Dequantize:float32" : "Gather:int8 Dequantize:float32",
                  std::nullopt);
  }
}

TEST_CASE("quantised attention is one kernel, behind one product for Q, K and V") {
  QuantizedSketch s;
  const ValueId x = s.round_trip(s.add("LayerNormalization", {s.input({2, 5, 32}), s.weights({32}, 1)}), kShifted);
  const auto heads = [&](const Ints& order, const Encoding& through) {
    return s.round_trip(s.transpose(s.reshape(linear(s, x), {2, 5, 2, 16}), order), through);
  };
  ValueId scores = s.add("MatMul", {heads({0, 2, 1, 3}, {DType::i8, 0.0127, 3}), heads({0, 2, 3, 1}, kSigned)});
  scores = s.add("Div", {s.round_trip(scores, {DType::u8, 0.0433, 121}), s.scalar(4)});
  scores = s.round_trip(s.add("Add", {scores, s.input({2, 1, 1, 5})}), {DType::i8, 0.0213, -7});
  const ValueId p = s.round_trip(s.add("Softmax", {scores}), {DType::i8, 1.0 / 255, -128});
  const ValueId y = s.add("MatMul", {p, heads({0, 2, 1, 3}, {DType::i8, 0.0097, -9})});
  check_rewrite(s, s.quantize(s.reshape(s.transpose(y, {0, 2, 1, 3}), {2, 5, 32}), kSigned),
                "LayerNormalization:uint8 QuantizedMatMul:float16 QuantizedAttention:int8");
  check_graph(s.graph, s.inputs, {}, kOneCode);
}

TEST_CASE("quantised dynamically, a product needs no launch for its scales") {
  QuantizedSketch s;
  const ValueId x = s.add("LayerNormalization", {s.input({5, 32}), s.weights({32}, 1)});
  const ValueIds a =
      s.graph.nodes.emplace_back(make_node(s.graph, bind_newest("DynamicQuantizeLinear", {}, 1, 3), {x}, 3)).outputs;
  const ValueId sums = s.add("MatMulInteger", {a[0], s.constant(random_codes(DType::i8, {32, 16})), a[2]});
  const ValueId y = s.add("Mul", {s.add("Cast", {sums}, {{"to", 1}}), s.add("Mul", {a[1], s.scalar(0.003)})});
  check_rewrite(s, s.add("Add", {y, s.weights({16})}), "LayerNormalization:uint8 QuantizedMatMul:float32",
                std::nullopt);
}

TEST_CASE("quantised operands that integer kernels cannot take say why") {
  QuantizedSketch s;
  SUBCASE("only the weights are quantised") {
    CHECK(check_rewrite(s, linear(s, s.input({3, 32})), "MatMul:float32", std::nullopt).find("first operand is not") !=
          std::string::npos);
  }
  SUBCASE("a scale varies along K") {
    const ValueId y = s.add("MatMul", {real_input(s, {3, 32}, kSigned), s.quantized_weights({32, 8}, 0)});
    CHECK(check_rewrite(s, y, "Dequantize:float32 MatMul:float32", std::nullopt).find("varies along") !=
          std::string::npos);
  }
}

}  // namespace
}  // namespace ortx::test
