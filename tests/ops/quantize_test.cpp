#include <cmath>

#include "tests/support/check.h"

namespace ortx::test {
namespace {

using enum DType;

TEST_CASE("QuantizeLinear") {
  const Tensor two = floats({}, {2});
  check_cases("QuantizeLinear",
              {{"ties go to even before the zero point is added",
                10,
                {},
                {floats({6}, {1, 3, 5, -1, 1e30, -HUGE_VAL}), two, tensor(u8, {}, {1})},
                {tensor(u8, {6}, {1, 3, 3, 1, 255, 0})}},
               {"per axis",
                13,
                {{"axis", -2}},
                {floats({2, 2}, {8, -800, 8, 800}), floats({2}, {2, 4}), tensor(i8, {2}, {0, -3})},
                {tensor(i8, {2, 2}, {4, -128, -1, 127})}},
               {"a short last block",
                21,
                {{"block_size", 2}, {"output_dtype", 22}},
                {floats({1, 3}, {2, -40, 12}), floats({1, 2}, {2, 4})},
                {tensor(i4, {1, 3}, {1, -8, 3})}},
               {"2 bits", 25, {{"output_dtype", 25}}, {floats({3}, {-2, 4, 9}), two}, {tensor(u2, {3}, {0, 2, 3})}},
               {"float8 saturates",
                21,
                {{"output_dtype", 17}},
                {floats({2}, {1, 1e4}), two},
                {tensor(f8e4m3fn, {2}, {0.5, 448})}},
               {"or not",
                21,
                {{"output_dtype", 19}, {"saturate", 0}},
                {floats({1}, {1e6}), two},
                {tensor(f8e5m2, {1}, {HUGE_VAL})}},
               {"divides in the scale's type",
                23,
                {{"output_dtype", 5}},
                {floats({1}, {2049}), tensor(f16, {}, {1})},
                {tensor(i16, {1}, {2048})}},
               {"or in the one given",
                23,
                {{"output_dtype", 5}, {"precision", 1}},
                {floats({1}, {2049}), tensor(f16, {}, {1})},
                {tensor(i16, {1}, {2049})}},
               {.name = "large",
                .inputs = {random(f32, {3, 70, 90}, -300, 300), random(f32, {70}, 0.5, 2), random(i8, {70}, -9, 9)}},
               {.name = "empty", .inputs = {floats({0, 2}, {}), two}},
               {.name = "too few scales",
                .inputs = {random(f32, {2, 3}), floats({2}, {1, 1})},
                .error = "must be one value or [3]"}});
}

TEST_CASE("DequantizeLinear") {
  check_cases(
      "DequantizeLinear",
      {{"rank 0", 10, {}, {tensor(u8, {}, {0}), floats({}, {0.5}), tensor(u8, {}, {255})}, {floats({}, {-127.5})}},
       {"a difference beyond float16",
        21,
        {},
        {tensor(u16, {1}, {65535}), tensor(f16, {}, {0.5})},
        {tensor(f16, {1}, {32768})}},
       {"blocks of float4 with power-of-two scales",
        24,
        {{"axis", 0}, {"block_size", 2}, {"output_dtype", 1}},
        {tensor(f4e2m1, {3}, {1.5, -6, 0.5}), tensor(f8e8m0, {2}, {4, 0.25})},
        {floats({3}, {6, -24, 0.125})}},
       {.name = "constant 4-bit weights",
        .attributes = {{"axis", 0}, {"block_size", 32}},
        .inputs = {random(u4, {100, 301}, 0, 15), random(f16, {4, 301}), random(u4, {4, 301}, 0, 15)},
        .constant_inputs = {0, 1, 2}}});
}

TEST_CASE("DynamicQuantizeLinear") {
  check_cases(
      "DynamicQuantizeLinear",
      {{"the range takes in zero",
        11,
        {},
        {floats({2}, {-510, -4})},
        {tensor(u8, {2}, {0, 253}), floats({}, {2}), tensor(u8, {}, {255})}},
       {"zeros", 11, {}, {floats({2}, {0, 0})}, {tensor(u8, {2}, {0, 0}), floats({}, {1}), tensor(u8, {}, {0})}},
       {.name = "large", .inputs = {random(f32, {50, 700}, -1, 3)}, .output_count = 3}});
}

TEST_CASE("integer products") {
  check_cases("MatMulInteger", {{"a sum that float32 cannot hold",
                                 10,
                                 {},
                                 {full(u8, {1, 1001}, 255), full(u8, {1001, 1}, 255)},
                                 {tensor(i32, {1, 1}, {65090025})}},
                                {"a zero point for each row and column",
                                 10,
                                 {},
                                 {tensor(u8, {2, 2}, {1, 2, 3, 4}), tensor(i8, {2, 2}, {1, 0, 0, 1}),
                                  tensor(u8, {2}, {1, 4}), tensor(i8, {2}, {0, -1})},
                                 {tensor(i32, {2, 2}, {0, 2, -1, -1})}}});
  const Tensor one = floats({}, {1});
  const Tensor zero = tensor(i8, {}, {0});
  check_cases("QLinearMatMul",
              {{"row scales with a vector",
                21,
                {},
                {tensor(i8, {2, 1}, {3, 100}), floats({2}, {1, 2}), zero, tensor(i8, {1}, {2}), one, zero, one, zero},
                {tensor(i8, {2}, {6, 127})}}});
  check_cases(
      "ConvInteger",
      {{"padding is the zero point",
        10,
        {{"pads", Ints{1, 1}}},
        {tensor(u8, {1, 1, 2}, {11, 12}), full(u8, {2, 1, 2}, 3), tensor(u8, {}, {10}), tensor(u8, {2}, {2, 1})},
        {tensor(i32, {1, 2, 3}, {1, 3, 2, 2, 6, 4})}}});
  check_cases("QLinearConv",
              {{.name = "grouped, with a scale for each filter",
                .attributes = {{"group", 2}, {"strides", Ints{2, 1}}, {"auto_pad", "SAME_UPPER"}},
                .inputs = {random(u8, {2, 4, 19, 23}, 0, 255), floats({}, {0.02}), tensor(u8, {}, {120}),
                           random(i8, {6, 2, 3, 3}, -128, 127), random(f32, {6}, 0.01, 0.02), random(i8, {6}, -3, 3),
                           floats({}, {0.1}), tensor(u8, {}, {128}), random(i32, {6}, -999, 999)}}});
}

}  // namespace
}  // namespace ortx::test
