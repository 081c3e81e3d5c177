// Pools and Resize.
#include <cmath>

#include "tests/support/check.h"

namespace ortx::test {
namespace {

using enum DType;

Tensor line(const Doubles& values) { return floats({1, 1, std::ssize(values)}, values); }
Tensor list(const Doubles& values) { return floats({std::ssize(values)}, values); }
Attribute kernel(const Ints& sizes) { return {"kernel_shape", sizes}; }
Attribute strides(const Ints& steps) { return {"strides", steps}; }
Attribute pads(const Ints& sizes) { return {"pads", sizes}; }
Attribute coordinates(const std::string& mode) { return {"coordinate_transformation_mode", mode}; }

OpCase to_sizes(const std::string& name, std::vector<Attribute> attributes, const Tensor& x, const Ints& sizes,
                const Tensors& expected = {}) {
  return {.name = name,
          .attributes = std::move(attributes),
          .inputs = {x, {}, {}, Tensor::ints(sizes)},
          .expected = expected,
          .constant_inputs = {3}};
}

TEST_CASE("MaxPool") {
  const Tensor x = line({1, 5, 5, -2, 3});
  const Tensor square = floats({1, 2, 2, 2}, {1, 9, 3, 4, 8, 6, 8, 7});
  const Attribute ceil{"ceil_mode", 1};
  check_cases(
      "MaxPool",
      {{"the first winner", 8, {kernel({2})}, {x}, {line({5, 5, 5, 3}), int64s({1, 1, 4}, {1, 1, 2, 4})}},
       {"padding never wins", 1, {kernel({2}), pads({1, 1})}, {line({-1, -2})}, {line({-1, -1, -2})}},
       {"infinities", 12, {kernel({2})}, {line({-INFINITY, -INFINITY, 2, NAN})}, {line({-INFINITY, 2, NAN})}},
       {"ceil_mode", 10, {kernel({2}), strides({2}), ceil}, {x}, {line({5, 5, 3})}},
       {"no window starts in the padding", 22, {kernel({2}), strides({3}), pads({1, 1}), ceil}, {x}, {line({1, 5})}},
       {"dilated", 12, {kernel({2}), {"dilations", Ints{3}}}, {x}, {line({1, 5})}},
       {"NaN wins", 22, {kernel({2})}, {line({1, NAN, 2, 3})}, {line({NAN, NAN, 3}), int64s({1, 1, 3}, {1, 1, 3})}},
       {"only padding",
        22,
        {kernel({1}), pads({1, 0})},
        {line({2})},
        {line({-HUGE_VAL, 2}), int64s({1, 1, 2}, {-1, 0})}},
       {"indices count channels",
        22,
        {kernel({2, 2})},
        {square},
        {floats({1, 2, 1, 1}, {9, 8}), int64s({1, 2, 1, 1}, {1, 4})}},
       {"column-major indices",
        22,
        {kernel({2, 2}), {"storage_order", 1}},
        {square},
        {floats({1, 2, 1, 1}, {9, 8}), int64s({1, 2, 1, 1}, {2, 4})}},
       {"a stem's pool", 22, {kernel({3, 3}), strides({2, 2}), pads({1, 1, 1, 1})}, {random(f16, {2, 24, 15, 14})}},
       {"the whole image", 22, {kernel({5, 6})}, {random(f32, {2, 12, 5, 6})}},
       {"bytes", 12, {kernel({2, 2}), {"auto_pad", "SAME_LOWER"}}, {random(i8, {1, 16, 5, 5}, -128, -1)}},
       {"3-D", 22, {kernel({2, 3, 2}), strides({1, 2, 2}), ceil}, {random(f64, {2, 3, 4, 6, 5})}, {}, 2},
       {.name = "the kernel's rank", .attributes = {kernel({2, 2})}, .inputs = {x}, .error = "needs a kernel of 1"},
       {.name = "no spatial axis", .attributes = {kernel({2})}, .inputs = {list({1, 2})}, .error = "spatial axis"}});
}

TEST_CASE("AveragePool and LpPool") {
  const Tensor x = line({3, 6, 9, 12});
  const Attribute counted{"count_include_pad", 1};
  check_cases(
      "AveragePool",
      {{"pads do not count", 1, {kernel({3}), pads({2, 0})}, {x}, {line({3, 4.5, 6, 9})}},
       {"pads count", 7, {kernel({3}), pads({2, 0}), counted}, {x}, {line({1, 3, 6, 9})}},
       {"what ceil_mode adds never counts",
        19,
        {kernel({3}), strides({3}), pads({1, 0}), counted, {"ceil_mode", 1}},
        {x},
        {line({3, 10.5})}},
       {"dilated", 19, {kernel({2}), {"dilations", Ints{2}}}, {x}, {line({6, 9})}},
       {"a kernel of nearly all padding", 22, {kernel({1L << 40}), pads({(1L << 40) - 4, 0})}, {x}, {line({7.5})}},
       {"uneven pads", 22, {kernel({3, 2}), pads({1, 0, 2, 1})}, {random(bf16, {2, 12, 7, 9})}},
       {"a large window",
        22,
        {kernel({7, 7}), strides({3, 2}), pads({3, 3, 0, 0}), counted},
        {random(f16, {1, 16, 13, 12})}}});
  check_cases("LpPool", {{"L2", 22, {kernel({2}), strides({2})}, {line({3, -4, 5, 12})}, {line({5, 13})}},
                         {"a float p", 1, {kernel({2}), {"p", 1.0}}, {line({3, -4, 5})}, {line({7, 9})}},
                         {"L3", 18, {kernel({2, 2}), {"p", 3}}, {random(f32, {1, 4, 5, 5})}}});
}

TEST_CASE("MaxUnpool") {
  const std::vector<Attribute> halves{kernel({2}), strides({2})};
  const Tensor x = line({5, 7});
  const Tensor indices = int64s({1, 1, 2}, {1, 2});
  check_cases(
      "MaxUnpool",
      {{"by hand", 9, halves, {x, indices}, {line({0, 5, 7, 0})}},
       {"output_shape", 22, halves, {x, indices, Tensor::ints({1, 1, 5})}, {line({0, 5, 7, 0, 0})}},
       {"an index counts through output_shape",
        22,
        {kernel({1, 2}), strides({1, 2})},
        {floats({1, 1, 2, 1}, {5, 7}), int64s({1, 1, 2, 1}, {1, 3}), Tensor::ints({1, 1, 2, 3})},
        {floats({1, 1, 2, 3}, {0, 5, 0, 7, 0, 0})}},
       {.name = "an index", .attributes = halves, .inputs = {x, int64s({1, 1, 2}, {1, 4})}, .error = "out of range"},
       {.name = "too small",
        .attributes = halves,
        .inputs = {x, indices, Tensor::ints({1, 1, 3})},
        .error = "at least"}});
}

TEST_CASE("Resize by the specification") {
  const Attribute linear{"mode", "linear"};
  const Tensor two = list({0, 12});
  const Tensor four = list({1, 2, 3, 4});
  const auto rounding = [](const std::string& mode) {
    return std::vector<Attribute>{coordinates("asymmetric"), {"nearest_mode", mode}};
  };
  check_cases(
      "Resize",
      {to_sizes("half_pixel", {linear}, two, {4}, {list({0, 3, 9, 12})}),
       to_sizes("align_corners", {linear, coordinates("align_corners")}, two, {4}, {list({0, 4, 8, 12})}),
       {"corners align when the size is rounded",
        19,
        {linear, coordinates("align_corners")},
        {two, {}, list({2.25})},
        {list({0, 4, 8, 12})}},
       {"and when it shrinks",
        19,
        {linear, coordinates("align_corners")},
        {list({1, 2, 3, 4}), {}, list({0.6})},
        {list({1, 4})}},
       to_sizes("asymmetric", {linear, coordinates("asymmetric")}, two, {4}, {list({0, 6, 12, 12})}),
       to_sizes("pytorch_half_pixel", {linear, coordinates("pytorch_half_pixel")}, two, {1}, {list({0})}),
       {"half_pixel_symmetric",
        19,
        {linear, coordinates("half_pixel_symmetric")},
        {four, {}, list({0.625})},
        {list({1.7, 3.3})}},
       {"tf_crop_and_resize",
        13,
        {linear, coordinates("tf_crop_and_resize"), {"extrapolation_value", -1.0}},
        {two, list({0.5, 1.5}), {}, Tensor::ints({3})},
        {list({6, 12, -1})}},
       to_sizes("round_prefer_floor", rounding("round_prefer_floor"), two, {4}, {list({0, 0, 12, 12})}),
       to_sizes("round_prefer_ceil", rounding("round_prefer_ceil"), two, {4}, {list({0, 12, 12, 12})}),
       to_sizes("floor", rounding("floor"), two, {3}, {list({0, 0, 12})}),
       to_sizes("ceil", rounding("ceil"), four, {3}, {list({1, 3, 4})}),
       {"a third is a third", 13, rounding("floor"), {list({0, 1, 2, 3, 4, 5}), {}, list({1.0 / 3})}, {list({0, 3})}},
       {"the size is a float32 product", 13, {}, {full(f32, {10}, 1), {}, list({0.7})}, {full(f32, {7}, 1)}},
       to_sizes("cubic", {{"mode", "cubic"}}, list({0, 32, 0, 0}), {1}, {list({19})}),
       to_sizes("exclude_outside", {{"mode", "cubic"}, {"exclude_outside", 1}}, two, {1}, {list({6})}),
       to_sizes("antialias", {linear, {"antialias", 1}}, list({8, 0, 16, 0}), {2}, {list({6, 6})}),
       to_sizes("integers round and saturate", {{"mode", "cubic"}}, tensor(u8, {2}, {0, 255}), {4},
                {tensor(u8, {4}, {0, 58, 197, 255})}),
       to_sizes("not_larger", {{"keep_aspect_ratio_policy", "not_larger"}, {"axes", Ints{-1, 0}}},
                floats({1, 2}, {1, 2}), {4, 9}, {floats({2, 4}, {1, 1, 2, 2, 1, 1, 2, 2})}),
       to_sizes("strings", {}, strings({2}, {"a", "b"}), {4}, {strings({4}, {"a", "a", "b", "b"})}),
       to_sizes("unchanged", {linear}, two, {2}, {two}),
       to_sizes("to nothing", {}, two, {0}, {list({})}),
       {"version 10 shrinks upwards", 10, {}, {four, list({0.75})}, {list({1, 3, 4})}},
       {.name = "both", .inputs = {two, {}, list({2}), Tensor::ints({4})}, .error = "either 1 scales or 1 sizes"},
       {.name = "a scale of zero", .inputs = {two, {}, list({0})}, .error = "must be positive"},
       {.name = "a huge scale", .inputs = {two, {}, list({1e30})}, .error = "cannot resize"},
       {.name = "from nothing", .inputs = {list({}), {}, {}, Tensor::ints({2})}, .error = "is empty"}});
  check_cases("Upsample", {{"an attribute", 7, {{"scales", Doubles{2}}}, {two}, {list({0, 0, 12, 12})}},
                           {"an input", 9, {linear}, {two, list({2})}, {list({0, 6, 12, 12})}},
                           {"height and width",
                            1,
                            {{"height_scale", 1.0}, {"width_scale", 2.0}, {"mode", "bilinear"}},
                            {two.reshaped({1, 1, 1, 2})},
                            {floats({1, 1, 1, 4}, {0, 6, 12, 12})}}});
}

TEST_CASE("Resize of images") {
  const Attribute linear{"mode", "linear"};
  check_cases("Resize", {to_sizes("bilinear", {linear}, random(f16, {2, 16, 5, 7}), {2, 16, 11, 12}),
                         to_sizes("odd channels, much larger", {linear}, random(f32, {1, 21, 4, 4}), {1, 21, 32, 32}),
                         to_sizes("columns, then rows", {linear}, random(f32, {1, 1, 9, 7}), {1, 1, 2051, 2048}),
                         to_sizes("from one pixel", {linear}, random(f16, {2, 16, 1, 1}), {2, 16, 3, 4}),
                         to_sizes("nearest", {}, random(f16, {1, 24, 6, 5}), {1, 24, 12, 10}),
                         to_sizes("bicubic", {{"mode", "cubic"}}, random(f64, {1, 2, 9, 5}), {1, 2, 4, 9}),
                         to_sizes("antialiased bytes", {linear, {"antialias", 1}}, random(u8, {1, 3, 40, 33}, 0, 255),
                                  {1, 3, 7, 5}),
                         to_sizes("trilinear", {linear}, random(f32, {1, 4, 3, 4, 5}), {1, 4, 6, 3, 8}),
                         to_sizes("axes that are apart", {}, random(i64, {2, 3, 4}, 0, 99), {5, 3, 2})});
}

}  // namespace
}  // namespace ortx::test
