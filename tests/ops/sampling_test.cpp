#include <cmath>

#include "tests/support/check.h"

namespace ortx::test {
namespace {

using enum DType;

TEST_CASE("GridSample") {
  const Tensor line = floats({1, 1, 3}, {10, 20, 40});
  const auto at = [](const Doubles& positions) { return floats({1, std::ssize(positions), 1}, positions); };
  const auto row = [](const Doubles& values) { return floats({1, 1, std::ssize(values)}, values); };
  const Attribute aligned{"align_corners", 1};
  check_cases(
      "GridSample",
      {{"zeros", 20, {aligned}, {line, at({0.5, 1.5, 1e30, NAN})}, {row({30, 20, 0, 0})}},
       {"border", 20, {{"padding_mode", "border"}}, {line, at({-HUGE_VAL, 1, 1e30})}, {row({10, 40, 40})}},
       {"reflection", 20, {aligned, {"padding_mode", "reflection"}}, {line, at({-3.5, 2})}, {row({30, 20})}},
       {"nearest ties to even", 20, {aligned, {"mode", "nearest"}}, {line, at({-0.5, 0.5})}, {row({10, 40})}},
       {"one pixel reflects onto itself",
        20,
        {aligned, {"padding_mode", "reflection"}, {"mode", "cubic"}},
        {row({5}), at({0.3, 7})},
        {row({5, 5})}},
       {"integers truncate", 20, {aligned}, {tensor(i32, {1, 1, 2}, {0, 3}), at({0})}, {tensor(i32, {1, 1, 1}, {1})}},
       {"the old spelling", 16, {{"mode", "bicubic"}}, {random(f16, {1, 2, 5, 4}), random(f16, {1, 3, 3, 2})}},
       {.name = "volume", .inputs = {random(f64, {2, 2, 4, 5, 6}), random(f32, {2, 7, 8, 9, 3}, -1.2, 1.2)}},
       {.name = "wrong grid", .inputs = {line, random(f32, {1, 2, 2})}, .error = "must have [1,?,1]"}});
  for (const char* mode : {"nearest", "linear", "cubic"})
    for (const char* padding : {"zeros", "border", "reflection"})
      for (const int align : {0, 1})
        check_op("GridSample", {fmt::format("{} {} {}", mode, padding, align),
                                22,
                                {{"mode", mode}, {"padding_mode", padding}, {"align_corners", align}},
                                {random(f32, {2, 3, 5, 8}), random(f32, {2, 9, 11, 2}, -4, 4)}});
}

TEST_CASE("AffineGrid") {
  const Tensor theta = floats({1, 2, 3}, {2, 0, 1, 0, 1, 0});
  const Tensor size = Tensor::ints({1, 3, 1, 2});
  check_cases("AffineGrid",
              {{"centres", 20, {}, {theta, size}, {floats({1, 1, 2, 2}, {0, 0, 2, 0})}},
               {"corners", 20, {{"align_corners", 1}}, {theta, size}, {floats({1, 1, 2, 2}, {-1, -1, 3, -1})}},
               {.name = "volume", .inputs = {random(f16, {2, 3, 4}), Tensor::ints({2, 1, 5, 6, 70})}}});
}

TEST_CASE("DeformConv") {
  check_cases("DeformConv",
              {{"one axis",
                19,
                {},
                {floats({1, 1, 3}, {10, 20, 40}), floats({1, 1, 2}, {1, 2}), floats({1, 2, 2}, {0.5, 0, -1, 0.5}),
                 floats({1}, {100}), floats({1, 2, 2}, {1, 0, 1, 1})},
                {floats({1, 1, 2}, {135, 140})}},
               {"groups",
                22,
                {{"group", 2}, {"offset_group", 3}, {"pads", Ints{1, 0, 1, 2}}, {"strides", Ints{2, 1}}},
                {random(f16, {2, 6, 9, 8}), random(f16, {4, 3, 3, 2}), random(f16, {2, 36, 5, 9}, -3, 3)}}});
}

TEST_CASE("RoiAlign") {
  const Tensor image = floats({1, 1, 2, 2}, {0, 1, 2, 3});
  const Tensor region = floats({1, 4}, {0, 0, 1, 1});
  const Tensor first = int64s({1}, {0});
  const auto seeded = [](DType type) -> Tensors {
    return {random(type, {2, 3, 20, 17}), random(type, {30, 4}, -5, 45), random(i64, {30}, 0, 1)};
  };
  const Attribute half{"spatial_scale", 0.5};
  check_cases("RoiAlign",
              {{"shifted by half a pixel", 16, {}, {image, region, first}, {floats({1, 1, 1, 1}, {0})}},
               {"but not before 16", 10, {}, {image, region, first}, {floats({1, 1, 1, 1}, {1.5})}},
               {"adaptive", 22, {half, {"output_height", 3}, {"output_width", 4}}, seeded(f32)},
               {"max", 10, {half, {"mode", "max"}, {"sampling_ratio", 2}, {"output_width", 2}}, seeded(f16)},
               {.name = "no such image", .inputs = {image, region, int64s({1}, {1})}, .error = "names no image"},
               {.name = "endless", .inputs = {image, floats({1, 4}, {0, 0, 1e30, 1}), first}, .error = "too large"}});
}

TEST_CASE("MaxRoiPool") {
  const Tensor image = floats({1, 1, 1, 4}, {-1, -5, -3, -2});
  const std::vector<Attribute> halves{{"pooled_shape", Ints{1, 2}}};
  Tensor regions = random(f32, {40, 5}, -5, 45);
  for (int64_t i = 0; i < 40; ++i) regions.set(5 * i, i % 2);
  check_cases(
      "MaxRoiPool",
      {{"bins overlap, and one outside is 0",
        1,
        halves,
        {image, floats({2, 5}, {0, 0.5, 0, 3, 0, 0, 2, 0, 7, 0})},
        {floats({2, 1, 1, 2}, {-3, -2, -2, 0})}},
       {"many", 22, {{"pooled_shape", Ints{3, 7}}, {"spatial_scale", 0.5}}, {random(f32, {2, 3, 20, 17}), regions}},
       {.name = "no such image",
        .attributes = halves,
        .inputs = {image, full(f32, {1, 5}, -1)},
        .error = "names no image"}});
}

}  // namespace
}  // namespace ortx::test
