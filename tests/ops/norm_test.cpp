// Softmax and the normalizations.
#include <cmath>

#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

using enum DType;
constexpr double kInf = HUGE_VAL;

Attribute no_epsilon() { return {"epsilon", 0.0}; }

OpCase random_norm(const std::string& name, const Tensor& x, const Shape& parameters, bool bias,
                   std::vector<Attribute> attributes = {}) {
  OpCase result{.name = name,
                .attributes = std::move(attributes),
                .inputs = {x, random(x.type(), parameters)},
                .constant_inputs = {1, 2}};
  if (bias) result.inputs.push_back(random(x.type(), parameters));
  return result;
}

TEST_CASE("Softmax by the specification") {
  const Tensor zeros = full(f32, {1, 2, 2}, 0);
  const Tensor extremes = floats({4, 2}, {1e4, 1e4, -kInf, 0, -kInf, -kInf, kInf, 0});
  const double half = std::log(0.5);
  check_cases("Softmax",
              {{"one axis from 13", 13, {{"axis", 1}}, {zeros}, {full(f32, {1, 2, 2}, 0.5)}},
               {"flattened before 13", 11, {}, {zeros}, {full(f32, {1, 2, 2}, 0.25)}},
               {"by hand", 13, {}, {floats({2}, {0, std::log(3)})}, {floats({2}, {0.25, 0.75})}},
               {"extremes", 13, {}, {extremes}, {floats({4, 2}, {0.5, 0.5, 0, 1, NAN, NAN, NAN, NAN})}},
               {"rows of one", 13, {}, {floats({2, 1}, {3, -4})}, {full(f32, {2, 1}, 1)}},
               {"empty rows", 13, {}, {floats({2, 0}, {})}, {floats({2, 0}, {})}},
               {.name = "the axis", .attributes = {{"axis", 3}}, .inputs = {zeros}, .error = "out of range"}});
  check_op("LogSoftmax",
           {"extremes", 13, {}, {extremes}, {floats({4, 2}, {half, half, -kInf, 0, NAN, NAN, NAN, NAN})}});
  const Tensor ties = floats({1, 2, 2}, {1, 3, 3, 3});
  check_cases("Hardmax", {{"the first tie", 13, {}, {ties}, {floats({1, 2, 2}, {0, 1, 1, 0})}},
                          {"flattened before 13", 11, {}, {ties}, {floats({1, 2, 2}, {0, 1, 0, 0})}}});
}

TEST_CASE("Softmax across row lengths") {
  Tensor masked = random(f32, {2, 9001}, -5, 5);
  for (int64_t i = 0; i < 8000; ++i) masked.set(i, -kInf);
  check_cases("Softmax", {{"attention", 13, {}, {random(f16, {2, 35, 128}, -8, 8)}},
                          {"odd rows", 13, {}, {random(f32, {70, 197}, -8, 8)}},
                          {"rows of several warps", 13, {}, {random(bf16, {5, 1504}, -4, 4)}},
                          {"channels", 13, {{"axis", 1}}, {random(f16, {2, 21, 6, 8}, -4, 4)}},
                          {"long rows that start masked", 13, {}, {masked}},
                          {"doubles", 11, {{"axis", 1}}, {random(f64, {3, 10, 7}, -30, 30)}}});
  check_cases("LogSoftmax", {{"classes", 13, {}, {random(f32, {3, 1000}, -20, 20)}},
                             {"a vocabulary", 13, {}, {random(f16, {3, 50257}, -10, 10)}},
                             {"beyond shared memory", 13, {}, {random(f32, {2, 70001}, -10, 10)}},
                             {"beyond one block", 13, {}, {random(f32, {140000}, -10, 10)}}});
}

TEST_CASE("LogSoftmax keeps the small result of a dominant element") {
  for (const int64_t length : {3, 1000, 70001}) {
    Tensor x = full(f32, {2, length}, -40);
    Tensor y = full(f32, {2, length}, -40);
    for (const int64_t i : {int64_t{1}, 2 * length - 1}) {
      x.set(i, 0.0);
      y.set(i, -static_cast<double>(length - 1) * std::exp(-40));
    }
    check_op("LogSoftmax",
             {.name = "two rows", .inputs = {x}, .expected = {y}, .tolerance = Tolerance{.relative = 1e-3}});
  }
}

TEST_CASE("LayerNormalization") {
  const Tensor x = floats({2, 2}, {1, 3, 10, 2});
  const Tensor scale = floats({2}, {1, 2});
  const Tensor ones = full(f32, {4}, 1);
  check_cases(
      "LayerNormalization",
      {{"with statistics",
        17,
        {no_epsilon()},
        {x, scale, floats({2}, {10, 20})},
        {floats({2, 2}, {9, 22, 11, 18}), floats({2, 1}, {2, 6}), floats({2, 1}, {1, 0.25})}},
       {"epsilon", 17, {{"epsilon", 3.0}}, {floats({2}, {1, 3}), scale}, {floats({2}, {-0.5, 1})}},
       {"a scale for each row", 17, {no_epsilon()}, {x, scale.reshaped({2, 1})}, {floats({2, 2}, {-1, 1, 2, -2})}},
       {"a mean that float32 cannot hold",
        17,
        {no_epsilon()},
        {floats({4}, {1e7, 1e7 + 1, 1e7 + 1, 1e7}), ones},
        {floats({4}, {-1, 1, 1, -1})}},
       {"squares beyond float16",
        17,
        {},
        {tensor(f16, {2}, {-6e4, 6e4}), full(f16, {2}, 1)},
        {tensor(f16, {2}, {-1, 1})}},
       {"no rows", 17, {}, {floats({0, 2}, {}), scale}, {floats({0, 2}, {})}},
       random_norm("a transformer's rows", random(f16, {2, 9, 768}), {768}, true),
       random_norm("few channels", random(f32, {1, 5, 7, 96}), {96}, true),
       random_norm("odd rows", random(bf16, {33, 101}), {101}, false),
       random_norm("rows of several warps", random(f32, {3, 4100}, 999, 1001), {4100}, true),
       random_norm("beyond registers", random(f32, {2, 3, 7001}, 999, 1001), {7001}, true, {{"axis", 1}}),
       random_norm("several axes", random(f64, {3, 4, 6}), {4, 6}, true, {{"axis", -2}}),
       random_norm("many rows", random(f16, {17000, 32}), {32}, true),
       {.name = "the scale", .inputs = {x, ones}, .error = "does not broadcast"}});
}

TEST_CASE("a block of LayerNormalization works through many rows") {
  for (const auto& [type, rows, length] : {std::tuple{DType::f16, 4099, 264}, {DType::f32, 601, 1028}})
    check_op("LayerNormalization",
             {.name = "more rows than an H100 holds at once",
              .inputs = {random(type, {rows, length}), random(type, {length}), random(type, {length})},
              .constant_inputs = {1, 2}});
}

TEST_CASE("RMSNormalization") {
  const Tensor x = floats({1, 2}, {1, -7});
  const Tensor scale = floats({2}, {5, 10});
  check_cases("RMSNormalization", {{"by hand", 23, {no_epsilon()}, {x, scale}, {floats({1, 2}, {1, -14})}},
                                   {"the result has the scale's type",
                                    23,
                                    {no_epsilon()},
                                    {tensor(f16, {1, 2}, {1, -7}), scale},
                                    {floats({1, 2}, {1, -14})}},
                                   random_norm("a transformer's rows", random(f16, {9, 576}), {576}, false)});
  check_op("SimplifiedLayerNormalization",
           {"by hand", 1, {no_epsilon()}, {x, scale}, {floats({1, 2}, {1, -14}), floats({1, 1}, {0.2})}});
}

TEST_CASE("Row operators on the slices of a fused product") {
  Sketch s;
  const ValueId fused = s.input({2, 9, 3, 40});
  const auto heads = [&](int64_t first) { return s.transpose(s.slice(fused, 3, first, first + 16), {0, 2, 1, 3}); };
  // The second slice starts between vectors.
  for (const int64_t first : {8, 21}) {
    s.graph.outputs.push_back(s.add("RMSNormalization", {heads(first), s.weights({16})}));
    s.graph.outputs.push_back(s.add("RotaryEmbedding", {heads(first), s.weights({1, 9, 8}), s.weights({1, 9, 8})}));
    s.graph.outputs.push_back(s.add("Softmax", {heads(first)}));
    s.graph.outputs.push_back(s.add("ReduceMax", {heads(first), s.ints({1, 3})}));
  }
  check_graph(s.graph, s.inputs);
}

TEST_CASE("BatchNormalization") {
  const Tensor x = floats({2, 2, 1}, {1, 10, 3, 2});
  const auto pair = [](double a, double b) { return floats({2}, {a, b}); };
  const Tensors inputs{x, pair(1, 2), pair(0, 5), pair(1, 2), pair(4, 16)};
  const Tensor trained = floats({2, 2, 1}, {-1, 7, 1, 3});
  const Tensor by_position = floats({1, 2}, {1, 4});
  const Attribute halfway{"momentum", 0.5};
  check_cases(
      "BatchNormalization",
      {{"inference", 15, {no_epsilon()}, inputs, {floats({2, 2, 1}, {0, 9, 1, 5})}},
       {"is_test", 6, {no_epsilon(), {"is_test", 1}}, inputs, {floats({2, 2, 1}, {0, 9, 1, 5})}},
       {"training", 15, {no_epsilon(), halfway, {"training_mode", 1}}, inputs, {trained, pair(1.5, 4), pair(2.5, 16)}},
       {"training before 14",
        9,
        {no_epsilon(), halfway},
        inputs,
        {trained, pair(1.5, 4), pair(2.5, 16), pair(2, 6), pair(1, 16)}},
       {"not spatial",
        7,
        {no_epsilon(), {"spatial", 0}},
        {floats({1, 1, 2}, {3, 8}), by_position, by_position, by_position, by_position},
        {floats({1, 1, 2}, {3, 12})}},
       {.name = "halves with float parameters",
        .inputs = {random(f16, {2, 8, 3, 5}), random(f32, {8}), random(f32, {8}), random(f32, {8}),
                   random(f32, {8}, 0.1, 2)},
        .constant_inputs = {1, 2, 3, 4}},
       {.name = "the mean", .inputs = {x, inputs[1], inputs[2], x, inputs[4]}, .error = "the mean is [2,2,1]"}});
}

TEST_CASE("InstanceNormalization and GroupNormalization") {
  const Tensor x = floats({1, 2, 2}, {1, 3, 10, 2});
  const Tensor scale = floats({2}, {1, 2});
  const Tensor bias = floats({2}, {10, 20});
  check_cases("InstanceNormalization",
              {{"by hand", 6, {no_epsilon()}, {x, scale, bias}, {floats({1, 2, 2}, {9, 11, 22, 18})}},
               random_norm("a large mean", random(f32, {2, 12, 30, 31}, 999, 1001), {12}, true),
               {.name = "the scale", .inputs = {x, x, bias}, .error = "needs [2]"}});
  check_cases(
      "GroupNormalization",
      {{"parameters for each group",
        18,
        {no_epsilon(), {"num_groups", 2}},
        {x.reshaped({1, 4}), scale, bias},
        {floats({1, 4}, {9, 11, 22, 18})}},
       {"parameters for each channel",
        21,
        {no_epsilon(), {"num_groups", 1}},
        {floats({1, 2}, {1, 3}), scale, bias},
        {floats({1, 2}, {9, 22})}},
       random_norm("halves", random(f16, {2, 40, 16, 12}), {40}, true, {{"num_groups", 4}}),
       {.name = "groups", .attributes = {{"num_groups", 3}}, .inputs = {x, scale, bias}, .error = "do not divide"}});
}

TEST_CASE("LpNormalization, MeanVarianceNormalization and LRN") {
  const Tensor x = floats({2, 2}, {3, -4, 0, 0});
  check_cases("LpNormalization", {{"zeros stay", 22, {}, {x}, {floats({2, 2}, {0.6, -0.8, 0, 0})}},
                                  {"L1", 1, {{"p", 1}, {"axis", 0}}, {x}, {floats({2, 2}, {1, -1, 0, 0})}}});
  check_op("MeanVarianceNormalization",
           {"by channel", 13, {}, {floats({2, 2, 1, 1}, {1, 10, 3, 2})}, {floats({2, 2, 1, 1}, {-1, 1, 1, -1})}});
  check_cases("LRN", {{"an even size reaches further up",
                       13,
                       {{"size", 2}, {"alpha", 2.0}, {"beta", 0.5}, {"bias", 0.0}},
                       {floats({1, 2, 1}, {3, 4})},
                       {floats({1, 2, 1}, {0.6, 1})}},
                      {"halves", 1, {{"size", 5}, {"alpha", 0.5}}, {random(f16, {2, 7, 5, 9}, -3, 3)}}});
}

}  // namespace
}  // namespace ortx::test
