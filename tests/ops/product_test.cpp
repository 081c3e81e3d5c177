// MatMul, Gemm, Conv and ConvTranspose.
#include "tests/support/check.h"

namespace ortx::test {
namespace {

using enum DType;
using Attrs = std::vector<Attribute>;

OpCase random_product(const std::string& name, DType type, const Shape& a, const Shape& b, bool constant_b = false) {
  const double limit = is_float(type) ? 1 : 1000;
  return {.name = name,
          .inputs = {random(type, a, -limit, limit), random(type, b, -limit, limit)},
          .constant_inputs = constant_b ? std::vector<size_t>{1} : std::vector<size_t>{}};
}

// With constant weights and, if `filters` is positive, a bias.
OpCase random_conv(const std::string& name, DType type, const Shape& x, const Shape& weights, int64_t filters,
                   const Attrs& attributes = {}) {
  OpCase result{.name = name,
                .attributes = attributes,
                .inputs = {random(type, x), random(type, weights)},
                .constant_inputs = {1, 2}};
  if (filters > 0) result.inputs.push_back(random(type, {filters}));
  return result;
}

OpCase with_variable_weights(OpCase op_case) {
  op_case.constant_inputs.clear();
  return op_case;
}

TEST_CASE("MatMul follows NumPy's rules") {
  const Tensor a = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor three = floats({3}, {1, 0, -1});
  const int64_t big = (int64_t{1} << 53) + 1;
  check_cases("MatMul",
              {{"matrices", 13, {}, {a, floats({3, 2}, {1, 0, 0, 1, 1, 1})}, {floats({2, 2}, {4, 5, 10, 11})}},
               {"a vector on the right", 9, {}, {a, three}, {floats({2}, {-2, -2})}},
               {"a vector on the left", 1, {}, {floats({2}, {1, 1}), a}, {floats({3}, {5, 7, 9})}},
               {"two vectors", 13, {}, {three, three}, {floats({}, {2})}},
               {"both batches broadcast",
                13,
                {},
                {floats({2, 1, 1, 1}, {1, 2}), floats({3, 1, 1}, {1, 10, 100})},
                {floats({2, 3, 1, 1}, {1, 10, 100, 2, 20, 200})}},
               {"no depth", 13, {}, {floats({2, 0}, {}), floats({0, 3}, {})}, {full(f32, {2, 3}, 0)}},
               {"no rows", 13, {}, {floats({0, 2}, {}), a}, {floats({0, 3}, {})}},
               {"integers beyond a double",
                13,
                {},
                {int64s({1, 2}, {big, 2}), int64s({2, 1}, {1, -1})},
                {int64s({1, 1}, {big - 2})}},
               {.name = "inner sizes", .inputs = {a, a}, .error = "inner sizes 3 and 2 differ"},
               {.name = "a scalar", .inputs = {a, floats({}, {1})}, .error = "at least one axis"}});
}

TEST_CASE("MatMul across tiles") {
  check_cases("MatMul",
              {random_product("ragged", f32, {130, 67}, {67, 131}),
               random_product("beyond the reference's blocks", f32, {515, 260}, {260, 388}, true),
               random_product("one row", f32, {1, 300}, {300, 70}, true),
               random_product("batches against weights", f16, {3, 50, 136}, {136, 200}, true),
               random_product("odd sizes", f16, {65, 33}, {33, 129}, true),
               random_product("deep and narrow", f16, {16, 2048}, {2048, 64}, true),
               random_product("one column", f16, {200, 72}, {72, 1}),
               random_product("batches on both sides", f16, {2, 3, 70, 64}, {1, 3, 64, 72}),
               random_product("weights", bf16, {129, 192}, {192, 136}, true),
               random_product("doubles", f64, {2, 33, 17}, {17, 66}),
               random_product("integers", i32, {9, 40}, {2, 40, 35}), random_product("unsigned", u64, {5, 7}, {7, 3})});
}

TEST_CASE("Gemm") {
  const Doubles values{1, 2, 3, 4};
  const Tensor a = floats({2, 2}, values);
  const Tensor whole = tensor(i32, {2, 2}, values);
  const Attrs linear{{"transB", 1}};
  check_cases(
      "Gemm",
      {{"no C", 11, {}, {a, a}, {floats({2, 2}, {7, 10, 15, 22})}},
       {"A transposed", 13, {{"transA", 1}}, {a, a}, {floats({2, 2}, {10, 14, 14, 20})}},
       {"a row of biases",
        6,
        {{"transB", 1}, {"broadcast", 1}},
        {a, a, floats({2}, {100, 200})},
        {floats({2, 2}, {105, 211, 111, 225})}},
       {"factors and a column",
        13,
        {{"alpha", 0.5}, {"beta", 2.0}},
        {a, a, floats({2, 1}, {1, 2})},
        {floats({2, 2}, {5.5, 7, 11.5, 15})}},
       {"no depth", 13, {}, {floats({2, 0}, {}), floats({0, 2}, {}), a}, {a}},
       {"integers", 13, {}, {whole, whole, whole}, {tensor(i32, {2, 2}, {8, 12, 18, 26})}},
       {"integers and a fraction", 13, {{"alpha", 0.5}}, {whole, whole, whole}, {tensor(i32, {2, 2}, {4, 7, 10, 15})}},
       {.name = "a linear layer",
        .attributes = linear,
        .inputs = {random(f16, {70, 136}), random(f16, {130, 136}), random(f16, {130})},
        .constant_inputs = {1, 2}},
       {.name = "everything",
        .attributes = {{"transA", 1}, {"transB", 1}, {"alpha", -1.5}, {"beta", 0.25}},
        .inputs = {random(f32, {270, 65}), random(f32, {33, 270}), random(f32, {65, 33})}},
       {.name = "C too large", .inputs = {a, a, floats({3}, {1, 2, 3})}, .error = "does not broadcast"},
       {.name = "not a matrix", .opset = 13, .inputs = {a.reshaped({4}), a}, .error = "expected a matrix"}});
}

TEST_CASE("Conv by the specification") {
  const Tensor x = floats({1, 1, 5}, {1, 2, 3, 4, 5});
  const Tensor w = floats({1, 1, 2}, {10, 1});
  const auto line = [](const Doubles& values) { return floats({1, 1, std::ssize(values)}, values); };
  check_cases(
      "Conv",
      {{"plain", 1, {}, {x, w}, {line({12, 23, 34, 45})}},
       {"uneven pads and a stride", 11, {{"pads", Ints{2, 1}}, {"strides", Ints{2}}}, {x, w}, {line({0, 12, 34, 50})}},
       {"SAME_UPPER", 22, {{"auto_pad", "SAME_UPPER"}}, {x, w}, {line({12, 23, 34, 45, 50})}},
       {"SAME_LOWER, dilated",
        22,
        {{"auto_pad", "SAME_LOWER"}, {"dilations", Ints{3}}},
        {x, w},
        {line({2, 3, 14, 25, 30})}},
       {"groups and a bias",
        22,
        {{"group", 2}},
        {floats({1, 2, 1, 2}, {1, 2, 3, 4}), floats({2, 1, 1, 2}, {1, 1, 10, 100}), floats({2}, {0.5, -1})},
        {floats({1, 2, 1, 1}, {3.5, 429})}},
       {"an empty batch", 22, {}, {floats({0, 1, 5}, {}), w}, {floats({0, 1, 4}, {})}},
       {"no channels", 22, {}, {floats({1, 0, 3}, {}), floats({1, 0, 2}, {}), floats({1}, {7})}, {line({7, 7})}},
       {.name = "channels", .attributes = {{"group", 2}}, .inputs = {x, w}, .error = "has 1 channels"},
       {.name = "a long window", .attributes = {{"dilations", Ints{5}}}, .inputs = {x, w}, .error = "does not fit"},
       {.name = "a zero stride", .attributes = {{"strides", Ints{0}}}, .inputs = {x, w}, .error = "at least 1"},
       {.name = "few pads", .attributes = {{"pads", Ints{1}}}, .inputs = {x, w}, .error = "needs 2 entries"},
       {.name = "huge pads", .attributes = {{"pads", Ints{INT64_MAX, 1}}}, .inputs = {x, w}, .error = "overflows"},
       {.name = "kernel_shape",
        .attributes = {{"kernel_shape", Ints{3}}},
        .inputs = {x, w},
        .error = "the weights have"},
       {.name = "the bias", .inputs = {x, w, floats({2}, {1, 2})}, .error = "1 filters"}});
}

TEST_CASE("Conv across tiles") {
  const Attribute same{"pads", Ints{1, 1, 1, 1}};
  const Attribute halve{"strides", Ints{2, 2}};
  check_cases(
      "Conv",
      {random_conv("a stem", f16, {2, 3, 23, 21}, {64, 3, 7, 7}, 64, {{"pads", Ints{3, 3, 3, 3}}, halve}),
       random_conv("3x3", f16, {2, 64, 9, 10}, {136, 64, 3, 3}, 136, {same}),
       random_conv("3x3, strided", bf16, {1, 72, 13, 12}, {40, 72, 3, 3}, 0, {same, halve}),
       random_conv("1x1", f16, {3, 136, 7, 7}, {72, 136, 1, 1}, 72),
       random_conv("1x1, strided", f16, {1, 64, 9, 9}, {128, 64, 1, 1}, 128, {halve}),
       random_conv("dilated beyond the image", f16, {1, 64, 8, 8}, {16, 64, 3, 3}, 0,
                   {{"dilations", Ints{12, 2}}, {"pads", Ints{12, 2, 12, 2}}}),
       random_conv("odd channels", f16, {1, 21, 12, 11}, {13, 21, 3, 2}, 13, {{"pads", Ints{0, 2, 1, 0}}}),
       random_conv("patches", f32, {1, 3, 64, 48}, {20, 3, 16, 16}, 20, {{"strides", Ints{16, 16}}}),
       random_conv("beyond the reference's blocks", f32, {1, 30, 21, 20}, {66, 30, 3, 3}, 66, {same}),
       with_variable_weights(random_conv("variable weights", f16, {1, 16, 6, 6}, {24, 16, 3, 3}, 24, {same})),
       random_conv("groups", f16, {2, 64, 7, 6}, {96, 16, 3, 3}, 96, {same, {"group", 4}}),
       random_conv("narrow groups", f32, {1, 12, 7, 6}, {15, 4, 2, 3}, 0, {{"group", 3}}),
       random_conv("depthwise", f16, {2, 72, 11, 13}, {72, 1, 3, 3}, 72, {same, {"group", 72}}),
       random_conv("depthwise 5x5, strided", f16, {1, 40, 14, 15}, {40, 1, 5, 5}, 40,
                   {{"pads", Ints{1, 2, 2, 1}}, halve, {"group", 40}}),
       random_conv("depthwise 7x7", f32, {1, 12, 7, 9}, {12, 1, 7, 7}, 12, {{"pads", Ints{3, 3, 3, 3}}, {"group", 12}}),
       with_variable_weights(random_conv("depthwise with a multiplier", f32, {1, 5, 8, 8}, {10, 1, 3, 3}, 0,
                                         {{"dilations", Ints{2, 1}}, {"group", 5}})),
       random_conv("1-D", f16, {2, 80, 131}, {72, 80, 3}, 72, {{"pads", Ints{1, 1}}, {"strides", Ints{2}}}),
       random_conv("1-D depthwise", f32, {1, 8, 70}, {8, 1, 31}, 8, {{"pads", Ints{30, 0}}, {"group", 8}}),
       random_conv("3-D", f16, {1, 16, 5, 6, 7}, {24, 16, 3, 3, 3}, 24,
                   {{"pads", Ints{1, 1, 0, 0, 1, 2}}, {"strides", Ints{1, 2, 1}}}),
       random_conv("4-D", f32, {1, 2, 3, 4, 3, 4}, {3, 2, 2, 2, 2, 2}, 3),
       random_conv("doubles", f64, {2, 5, 6, 7}, {7, 5, 3, 3}, 7, {{"auto_pad", "SAME_LOWER"}, halve})});
}

TEST_CASE("ConvTranspose") {
  const Tensor x = floats({1, 1, 3}, {1, 2, 3});
  const Tensor w = floats({1, 1, 3}, {1, 10, 100});
  const auto line = [](const Doubles& values) { return floats({1, 1, std::ssize(values)}, values); };
  const Attribute twice{"strides", Ints{2}};
  check_cases(
      "ConvTranspose",
      {{"plain", 1, {}, {x, w}, {line({1, 12, 123, 230, 300})}},
       {"strided", 11, {twice}, {x, w}, {line({1, 10, 102, 20, 203, 30, 300})}},
       {"pads and output_padding",
        22,
        {twice, {"pads", Ints{3, 0}}, {"output_padding", Ints{1}}},
        {x, w, floats({1}, {0.5})},
        {line({20.5, 203.5, 30.5, 300.5, 0.5})}},
       {"SAME_UPPER", 22, {twice, {"auto_pad", "SAME_UPPER"}}, {x, w}, {line({1, 10, 102, 20, 203, 30})}},
       {"SAME with a kernel shorter than the stride",
        22,
        {twice, {"auto_pad", "SAME_LOWER"}},
        {x, line({1})},
        {line({1, 0, 2, 0, 3, 0})}},
       {"output_shape crops the start",
        22,
        {twice, {"output_shape", Ints{6}}},
        {x, w},
        {line({10, 102, 20, 203, 30, 300})}},
       {"dilated", 22, {{"dilations", Ints{2}}}, {x, w}, {line({1, 2, 13, 20, 130, 200, 300})}},
       {"one input", 22, {{"strides", Ints{1L << 40}}}, {line({2}), w}, {line({2, 20, 200})}},
       {"no input", 22, {}, {line({}), w, floats({1}, {7})}, {line({7, 7})}},
       {"no output", 22, {{"pads", Ints{5, 0}}}, {x, w}, {line({})}},
       random_conv("doubling", f16, {2, 64, 6, 7}, {64, 24, 4, 4}, 24,
                   {{"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}}),
       random_conv("groups, strides and dilations", f32, {2, 6, 5, 4}, {6, 2, 3, 2}, 6,
                   {{"group", 3}, {"strides", Ints{3, 2}}, {"dilations", Ints{2, 4}}, {"pads", Ints{7, 0, 1, 3}}}),
       with_variable_weights(random_conv("3-D, with gaps", f32, {1, 3, 2, 3, 4}, {3, 5, 2, 1, 3}, 0,
                                         {{"strides", Ints{2, 3, 1}}, {"output_padding", Ints{1, 2, 0}}})),
       {.name = "channels", .inputs = {x, floats({2, 1, 1}, {1, 2})}, .error = "has 1 channels"},
       {.name = "too much padding", .attributes = {{"pads", Ints{4, 4}}}, .inputs = {x, w}, .error = "the size -3"}});
}

}  // namespace
}  // namespace ortx::test
