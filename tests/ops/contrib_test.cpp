// Kernels against the reference, and bad input. tests/cli checks the reference against ONNX Runtime.
#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

using enum DType;

void check_contrib(std::string_view op, const std::vector<OpCase>& cases) { check_cases(op, cases, kMicrosoftDomain); }

OpCase refused(std::vector<Attribute> attributes, Tensors inputs, const std::string& error) {
  return {.name = error, .attributes = std::move(attributes), .inputs = std::move(inputs), .error = error};
}

TEST_CASE("contrib activations and norms") {
  const Tensor x = random(f16, {2, 9, 72}, -3, 3);
  const Tensor row = random(f16, {72});
  check_contrib("FastGelu", {{"bias", 1, {}, {x, row}}, refused({}, {x, random(f32, {72})}, "input 1 is float32")});
  check_contrib("BiasGelu",
                {refused({}, {x}, "(bias) is missing"), refused({}, {int64s({}, {1})}, "input 0 is int64")});
  check_contrib("FusedMatMul", {{"sums beyond float16",
                                 1,
                                 {{"alpha", 0.125}, {"transA", 1}},
                                 {full(f16, {4, 1}, 256), full(f16, {4, 1}, 256)},
                                 {tensor(f16, {1, 1}, {32768})}}});
  check_contrib("SkipLayerNormalization", {{"a sum that float16 would round",
                                            1,
                                            {},
                                            {full(f16, {1, 2}, 2048), tensor(f16, {1, 2}, {0, 0.5}), full(f16, {2}, 1)},
                                            {tensor(f16, {1, 2}, {-1, 1})}},
                                           {"every output", 1, {}, {x, random(f16, {9, 72}), row, row, row}, {}, 4}});
  check_contrib("SkipSimplifiedLayerNormalization", {{"every output", 1, {}, {x, x, row, row}, {}, 4}});
  const Tensor table = random(f16, {10, 72});
  const Tensor wide = random(f32, {10, 1030});
  const Tensor ids = random(i32, {2, 9}, 0, 9);
  check_contrib("EmbedLayerNormalization",
                {{"all", 1, {}, {ids, ids, table, table, table, row, row, random(i32, {2, 9}, 0, 1)}, {}, 3},
                 {"shared positions, counted from the end",
                  1,
                  {},
                  {ids, {}, table, table, {}, row, row, {}, random(i32, {1, 9}, -10, 9)},
                  {},
                  2},
                 {"rows wider than a warp",
                  1,
                  {},
                  {ids, {}, wide, wide, {}, wide.row(0), wide.row(1), random(i32, {2, 9}, 0, 2), ids},
                  {},
                  2},
                 refused({}, {full(i32, {1, 1}, 10), {}, table, table, {}, row, row}, "index")});
}

TEST_CASE("an embedding is one launch, with the casts of its ids") {
  Sketch s;
  const auto narrowed = [&](const Tensor& wide) { return s.add("Cast", {s.input(wide)}, {{"to", 6}}); };
  const ValueId ids = narrowed(int64s({2, 3}, {0, 9, -1, (int64_t{1} << 32) + 4, 2, 2}));
  const ValueId mask = narrowed(int64s({2, 3}, {1, 1, 0, 1, 0, 0}));
  const ValueId row = s.weights({40});
  const OpPtr embed = bind_operator(*operator_table().find(kMicrosoftDomain, "EmbedLayerNormalization"), {{}, 8, 2}, 1);
  const ValueIds operands{ids, kNoValue, s.weights({10, 40}), s.weights({3, 40}), kNoValue, row, row, mask};
  s.graph.outputs = s.graph.nodes.emplace_back(make_node(s.graph, embed, operands, 2)).outputs;
  CHECK(record_launches(s.graph, s.inputs).size() == 1);
  check_graph(s.graph, s.inputs);
}

TEST_CASE("contrib quantisation") {
  const auto sizes = [](int64_t depth, int64_t columns, int64_t bits) -> std::vector<Attribute> {
    return {{"K", depth}, {"N", columns}, {"bits", bits}, {"block_size", 16}};
  };
  const auto bytes = [](const Shape& shape) { return random(u8, shape, 0, 255); };
  const Tensor a = random(f32, {2, 5, 40});
  const Tensor scales = random(f32, {70, 3});
  check_contrib(
      "MatMulNBits",
      {{"low bits first, around 8",
        1,
        sizes(2, 1, 4),
        {floats({1, 2}, {1, 100}), full(u8, {1, 1, 8}, 0xA7), floats({1}, {0.5})},
        {floats({1, 1}, {99.5})}},
       {"packed zero points", 1, sizes(40, 70, 2), {a, bytes({70, 3, 4}), scales, bytes({70})}, {}, 1, {1, 2, 3}},
       {"real ones", 1, sizes(40, 70, 8), {a, bytes({70, 3, 16}), scales, scales, random(i32, {40}, 0, 2)}},
       {"float16 weights made once",
        1,
        sizes(320, 300, 4),
        {random(f16, {3, 320}), bytes({300, 20, 8}), random(f16, {300, 20}), {}, {}, random(f16, {300})},
        {},
        1,
        {1, 2, 5}},
       refused(sizes(40, 70, 8), {a, bytes({70, 3, 16}), scales, scales, full(i32, {40}, 3)}, "g_idx"),
       refused(sizes(40, 70, 4), {a, bytes({70, 3, 4}), scales}, "70 by 24 elements")});
  const Attribute blocks{"block_size", 16};
  check_contrib(
      "GatherBlockQuantized",
      {{"bytes", 1, {blocks}, {bytes({9, 24}), random(i64, {2, 30}, -12, 12), random(f16, {9, 3}), bytes({9, 2})}},
       {"int4",
        1,
        {blocks, {"gather_axis", 1}},
        {random(i4, {5, 33}, -8, 7), random(i32, {7}, 0, 32), random(f32, {5, 3})}}});
  check_contrib("DynamicQuantizeMatMul",
                {{"by column", 1, {}, {a, bytes({40, 70}), random(f32, {70}), bytes({70}), random(f32, {70})}}});
  const Tensor steps = random(f32, {1, 32}, 0.001, 0.004);
  check_contrib(
      "DynamicQuantizeLSTM",
      {{"by gate",
        1,
        {{"hidden_size", 8}},
        {a, bytes({1, 40, 32}), bytes({1, 8, 32}), {}, {}, {}, {}, {}, steps, bytes({1, 32}), steps, bytes({1, 32})},
        {},
        3}});
}

TEST_CASE("contrib attention") {
  const Attribute heads{"num_heads", 4};
  const auto lengths = [](const Doubles& values) { return tensor(i32, {std::ssize(values)}, values); };
  const Tensor x = random(f32, {2, 5, 32});
  check_contrib("Attention",
                {{"GPT-2 with padding on the left",
                  1,
                  {heads, {"unidirectional", 1}, {"mask_filter_value", -3.4028234663852886e38}},
                  {x, random(f32, {32, 96}), random(f32, {96}), lengths({8, 7, 4, 0}), random(f32, {2, 2, 4, 3, 8})},
                  {},
                  2},
                 refused({heads}, {x, random(f32, {32, 96}), {}, lengths({1, 2, 3})}, "no form of mask")});
  const auto halves = [](int64_t tokens, int64_t width) { return random(f16, {2, tokens, width}); };
  check_contrib(
      "MultiHeadAttention",
      {{"cross", 1, {heads}, {halves(70, 256), halves(90, 256), halves(90, 256), {}, lengths({90, 11})}, {}, 3},
       refused({heads}, {x, random(f32, {2, 5, 16}), x}, "do not fit together")});

  const std::vector<Attribute> grouped{heads, {"kv_num_heads", 2}, {"do_rotary", 1}, {"local_window_size", 50}};
  const Tensor angles = random(f16, {90, 16});
  const Tensor past = random(f16, {2, 2, 80, 64});
  const auto step = [&](const Doubles& last) -> Tensors {
    return {halves(1, 512), {}, {}, past, past, lengths(last), lengths({70}), angles, angles};
  };
  check_contrib("GroupQueryAttention",
                {{"a prompt",
                  1,
                  grouped,
                  {halves(70, 512), {}, {}, {}, {}, lengths({69, 69}), lengths({70}), angles, angles},
                  {},
                  3},
                 {"a step in a buffer", 1, grouped, step({69, 3}), {}, 3},
                 refused(grouped, step({69, 80}), "write index")});
}

}  // namespace
}  // namespace ortx::test
