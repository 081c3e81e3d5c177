// Products of 8-bit codes on every kernel and tile. Integer sums must be exact, and requantised values within one code.
#include <algorithm>

#include "engine/graph/reference.h"
#include "engine/plan/execution.h"
#include "engine/support/parallel.h"
#include "tests/support/devices.h"
#include "tests/support/quantized_sketch.h"

namespace ortx::test {
namespace {

constexpr Tolerance kOneCode{.absolute = 1};

struct Sweep {
  std::string_view product;  // MatMul, Conv or Attention.
  size_t variants = 2;
  std::optional<Tolerance> tolerance;
  Precision precision = Precision::model;
};

// On a GPU, with the first few tiles of wgmma and of mma.sync.
void sweep(const Sketch& sketch, const Sweep& how) {
  const auto graph = std::make_shared<const Graph>(sketch.graph);
  const std::vector<LaunchInfo> launches = record_launches(*graph, sketch.inputs, {how.precision});
  CHECK_FALSE(std::ranges::max(launches, {}, &LaunchInfo::flops).general);
  if (!gpu_device()) return;

  std::vector<std::shared_ptr<Device>> devices;
  for (const std::string_view cores : {"Warpgroup", "Warp"})
    for (size_t variant = 0; variant < (cores == "Warp" ? std::min<size_t>(how.variants, 3) : how.variants); ++variant)
      devices.push_back(gpu_device(
          {.separate_buffers = true, .preferred_kernel = fmt::format("{}{}", cores, how.product), .variant = variant}));
  const Values expected = run_reference(*graph, sketch.inputs);
  parallel_for(std::ssize(devices), 1, [&](int64_t i, int64_t /*end*/) {
    Execution execution(graph, devices[i], {how.precision});
    const Values actual = execution.run(sketch.inputs);
    const std::string kernel = std::ranges::max(execution.profile(sketch.inputs), {}, &LaunchInfo::flops).kernel;
    INFO(kernel);
    for (size_t k = 0; k < actual.size(); ++k) check_close(actual[k].tensor(), expected[k].tensor(), how.tolerance);
  });
}

// Zero points of these shapes, or none.
struct Operands {
  DType a;
  DType b;
  std::optional<Shape> a_zero;
  std::optional<Shape> b_zero;
  bool constant = true;
};

Sketch integer_product(std::string_view op, const Shape& a, const Shape& b, const Operands& with,
                       std::vector<Attribute> attributes = {}) {
  Sketch s;
  const auto operand = [&](DType type, const std::optional<Shape>& shape) {
    if (!shape) return kNoValue;
    return with.constant ? s.constant(random_codes(type, *shape)) : s.input(random_codes(type, *shape));
  };
  const ValueIds inputs{s.input(random_codes(with.a, a)), operand(with.b, b), operand(with.a, with.a_zero),
                        operand(with.b, with.b_zero)};
  s.graph.outputs = {s.add(op, inputs, std::move(attributes))};
  return s;
}

TEST_CASE("quantised GEMMs sum exactly") {
  const auto check = [](const Shape& a, const Shape& b, const Operands& with, size_t variants) {
    INFO(describe(a), " x ", describe(b));
    sweep(integer_product("MatMulInteger", a, b, with), {.product = "MatMul", .variants = variants});
  };
  check({70, 2100}, {2100, 72}, {DType::i8, DType::i8}, 4);
  check({2, 2200, 150}, {150, 520}, {DType::u8, DType::i8, Shape{}}, 4);
  check({33, 47}, {47, 21}, {DType::u8, DType::u8, Shape{33}, Shape{21}}, 1);
  check({2, 3, 40, 24}, {2, 3, 24, 40}, {DType::i8, DType::u8, Shape{}, Shape{}, false}, 1);
  check({300}, {300, 64}, {DType::u8, DType::i8, Shape{}, Shape{64}}, 1);
}

TEST_CASE("quantised convolutions sum exactly, and pad with the zero point") {
  const auto check = [](const Shape& x, const Shape& weights, const Operands& with, std::vector<Attribute> attributes,
                        size_t variants = 1) {
    INFO(describe(x), " with ", describe(weights));
    sweep(integer_product("ConvInteger", x, weights, with, std::move(attributes)),
          {.product = "Conv", .variants = variants});
  };
  const Attribute same{"pads", Ints{1, 1, 1, 1}};
  const Operands usual{DType::u8, DType::i8, Shape{}};
  check({6, 64, 57, 55}, {64, 64, 3, 3}, usual, {same}, 3);
  check({2, 3, 45, 38}, {32, 3, 7, 7}, usual, {{"pads", Ints{3, 3, 3, 3}}, {"strides", Ints{2, 2}}});
  check({1, 16, 9, 9}, {24, 16, 3, 3}, {DType::i8, DType::u8, Shape{}, Shape{24}}, {same});
  check({2, 40, 5, 3}, {24, 40, 3, 3}, usual, {{"pads", Ints{4, 2, 3, 5}}, {"dilations", Ints{3, 2}}});
  check({1, 128, 8, 8}, {128, 4, 3, 3}, {DType::u8, DType::u8, Shape{}, Shape{}, false}, {same, {"group", 32}});
  check({1, 96, 14, 14}, {48, 96, 1, 1}, usual, {{"strides", Ints{2, 2}}});
  check({2, 48, 12, 13}, {48, 1, 3, 3}, usual, {same, {"group", 48}});
  check({1, 32, 50}, {16, 32, 5}, usual, {{"pads", Ints{4, 0}}});
}

TEST_CASE("zero points are taken out of the sums on every device") {
  const Operands both{DType::u8, DType::i8, Shape{}, Shape{4}};
  const Sketch conv = integer_product("ConvInteger", {2, 4, 5, 6}, {4, 2, 3, 2}, both,
                                      {{"pads", Ints{2, 1, 1, 3}}, {"strides", Ints{2, 1}}, {"group", 2}});
  check_graph(conv.graph, conv.inputs);
}

TEST_CASE("quantised images are pooled four codes to a word") {
  for (const DType type : {DType::i8, DType::u8}) {
    Sketch s;
    const ValueId x = s.transpose(s.input(random_codes(type, {2, 7, 6, 16})), {0, 3, 1, 2});
    s.graph.outputs = {s.add("MaxPool", {x}, {{"kernel_shape", Ints{3, 2}}, {"pads", Ints{1, 1, 1, 0}}})};
    check_graph(s.graph, s.inputs);
  }
}

// A residual block's last layer, as ONNX Runtime's quantiser writes it.
Sketch residual_layer(const Shape& x, const Encoding& in, const Encoding& middle, const Encoding& out) {
  QuantizedSketch s;
  const ValueId image = s.dequantize(s.input(random_codes(in.type, x)), in);
  const ValueId conv = s.add("Conv", {image, s.quantized_weights({x[1], x[1], 1, 1}, 0), s.weights({x[1]})});
  s.graph.outputs = {s.quantize(s.add("Relu", {s.add("Add", {s.round_trip(conv, middle), image})}), out)};
  return s;
}

TEST_CASE("quantised epilogues requantise to within one code") {
  const Sweep how{.product = "Conv", .variants = 6, .tolerance = kOneCode};
  sweep(residual_layer({8, 128, 50, 50}, {DType::i8, 0.01}, {DType::i8, 0.0131}, {DType::i8, 0.0173}), how);
  sweep(residual_layer({1, 80, 9, 9}, {DType::u8, 0.01, 77}, {DType::u8, 0.0131, 131}, {DType::i8, 0.0173, -128}),
        {.product = "Conv", .tolerance = kOneCode});
}

TEST_CASE("quantised GEMMs take 8-bit floats") {
  for (const auto& [a, b] : {std::pair{DType::f8e4m3fn, DType::f8e4m3fn}, {DType::f8e5m2, DType::f8e4m3fn}}) {
    QuantizedSketch s;
    const ValueId x = s.round_trip(s.input({150, 400}), {a, 1.0 / 256});
    s.graph.outputs = {s.add("MatMul", {x, s.dequantize(s.constant(random(b, {400, 72}, -300, 300)), {b, 0.001})})};
    sweep(s, {.product = "MatMul", .variants = 1, .tolerance = Tolerance{5e-6, 5e-6}});
    sweep(s, {.product = "MatMul", .tolerance = Tolerance{4e-3, 4e-3}, .precision = Precision::fp16});
  }
}

// Scores are sums of 32 products of codes.
Sketch attention_sketch(int64_t keys, bool rounds_scores, const Encoding& weights) {
  QuantizedSketch s;
  const auto operand = [&](const Shape& shape, const Encoding& from) {
    return s.dequantize(s.input(random_codes(from.type, shape)), from);
  };
  ValueId scores = s.add(
      "MatMul", {operand({2, 3, 70, 32}, {DType::i8, 0.0093}), operand({2, 3, 32, keys}, {DType::u8, 0.0071, 120})});
  if (rounds_scores) scores = s.round_trip(scores, {DType::i8, 0.0531, 3});
  scores = s.add("Add", {s.add("Mul", {scores, s.scalar(0.6)}), s.input({2, 1, 1, keys})});
  if (rounds_scores) scores = s.round_trip(scores, {DType::u8, 0.0417, 140});
  const ValueId p = s.round_trip(s.add("Softmax", {scores}), weights);
  s.graph.outputs = {
      s.quantize(s.add("MatMul", {p, operand({2, 3, keys, 32}, {DType::i8, 0.0087, -5})}), {DType::u8, 0.0061, 127})};
  return s;
}

TEST_CASE("quantised attention rounds its scores and weights as the graph does") {
  const Sweep how{.product = "Attention", .tolerance = kOneCode};
  sweep(attention_sketch(50, true, {DType::i8, 0.0011, -128}), how);
  sweep(attention_sketch(300, false, {DType::i8, 0.0003}), how);
  sweep(attention_sketch(100, false, {DType::f8e4m3fn, 0.0004}), how);
}

TEST_CASE("quantised models find a dynamic range in the kernel that makes the values") {
  for (const std::string_view producer : {"Neg", "LayerNormalization", "MatMul"})
    for (const int64_t rows : {37, 5000}) {
      Sketch s;
      ValueIds inputs{s.input({rows, 328})};
      if (producer != "Neg") inputs.push_back(s.weights(producer == "MatMul" ? Shape{328, 256} : Shape{328}));
      ValueId x = s.add(producer, inputs);
      if (producer == "MatMul") x = s.add("Add", {x, s.weights({256})});
      s.graph.nodes.push_back(make_node(s.graph, bind_newest("DynamicQuantizeLinear", {}, 1, 3), {x}, 3));
      s.graph.outputs = s.graph.nodes.back().outputs;

      const std::vector<LaunchInfo> launches = record_launches(s.graph, s.inputs);
      const auto searches = [](const LaunchInfo& launch) { return launch.kernel.starts_with("find_ranges"); };
      CHECK(std::ranges::any_of(launches, searches) == (producer == "Neg"));
      const std::shared_ptr<Device> gpu = gpu_device();
      if (!gpu) continue;
      const Values actual = Execution(std::make_shared<const Graph>(s.graph), gpu).run(s.inputs);
      const Values expected = run_reference(s.graph, s.inputs);
      check_close(actual[0].tensor(), expected[0].tensor(), producer == "Neg" ? Tolerance{} : kOneCode);
      for (const size_t i : {1, 2}) check_close(actual[i].tensor(), expected[i].tensor());
    }
}

}  // namespace
}  // namespace ortx::test
