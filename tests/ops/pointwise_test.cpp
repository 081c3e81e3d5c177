#include <cmath>
#include <limits>

#include "tests/support/check.h"

namespace ortx::test {
namespace {

using enum DType;
constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

Tensor list(DType type, const Doubles& values) { return tensor(type, {std::ssize(values)}, values); }
Tensor naturals(const std::vector<uint64_t>& values) { return Tensor::of(u64, {std::ssize(values)}, values); }
Attribute to(DType type) { return {"to", static_cast<int64_t>(type)}; }

// The operator's value at -2 and at 0.5, to seven digits.
struct Known {
  std::string_view op;
  Doubles values;
  std::vector<Attribute> attributes;
};

TEST_CASE("functions of one real number") {
  const std::vector<Known> known{
      {"Abs", {2, 0.5}},
      {"Neg", {2, -0.5}},
      {"Sign", {-1, 1}},
      {"Ceil", {-2, 1}},
      {"Floor", {-2, 0}},
      {"Round", {-2, 0}},
      {"Reciprocal", {-0.5, 2}},
      {"Sqrt", {kNaN, 0.7071068}},
      {"Exp", {0.1353353, 1.648721}},
      {"Log", {kNaN, -0.6931472}},
      {"Erf", {-0.9953223, 0.5204999}},
      {"Sin", {-0.9092974, 0.4794255}},
      {"Cos", {-0.4161468, 0.8775826}},
      {"Tan", {2.185040, 0.5463025}},
      {"Asin", {kNaN, 0.5235988}},
      {"Acos", {kNaN, 1.047198}},
      {"Atan", {-1.107149, 0.4636476}},
      {"Sinh", {-3.626860, 0.5210953}},
      {"Cosh", {3.762196, 1.127626}},
      {"Tanh", {-0.9640276, 0.4621172}},
      {"Asinh", {-1.443635, 0.4812118}},
      {"Acosh", {kNaN, kNaN}},
      {"Atanh", {kNaN, 0.5493061}},
      {"Relu", {0, 0.5}},
      {"LeakyRelu", {-0.02, 0.5}},
      {"ThresholdedRelu", {0, 0.5}, {{"alpha", 0.25}}},
      {"Elu", {-1.729329, 0.5}, {{"alpha", 2.0}}},
      {"Celu", {-1.264241, 0.5}, {{"alpha", 2.0}}},
      {"Selu", {-1.520167, 0.5253505}},
      {"Gelu", {-0.04550026, 0.3457312}},
      {"Gelu", {-0.04540231, 0.3457140}, {{"approximate", "tanh"}}},
      {"Sigmoid", {0.1192029, 0.6224593}},
      {"Swish", {-0.03597242, 0.3655293}, {{"alpha", 2.0}}},
      {"HardSigmoid", {0.1, 0.6}},
      {"HardSwish", {-0.3333333, 0.2916667}},
      {"Softplus", {0.1269280, 0.9740770}},
      {"Softsign", {-0.6666667, 0.3333333}},
      {"Mish", {-0.2525015, 0.3752452}},
      {"Shrink", {-1.75, 0}, {{"bias", 0.25}}},
  };
  for (const Known& function : known) {
    INFO(function.op);
    check_op(function.op,
             {"known values", 0, function.attributes, {list(f32, {-2, 0.5})}, {list(f32, function.values)}});
    check_op(function.op, {"a wide range", 0, function.attributes, {random(f32, {1030}, -9, 9)}});
    check_op(function.op, {"not finite", 0, function.attributes, {list(f32, {kNaN, kInf})}});
  }
}

TEST_CASE("activations at their extremes") {
  const Tensor far = list(f32, {-200, 200});
  check_op("Softplus", {"no overflow", 0, {}, {far}, {list(f32, {0, 200})}});
  check_op("Mish", {"no overflow", 0, {}, {far}, {list(f32, {0, 200})}});
  check_op("Sigmoid", {"no overflow", 0, {}, {far}, {list(f32, {0, 1})}});
  check_op("Gelu", {"no overflow", 0, {{"approximate", "tanh"}}, {far}, {list(f32, {0, 200})}});
  check_op("Round", {"ties to even", 0, {}, {list(f32, {1.5, 2.5})}, {list(f32, {2, 2})}});
  check_op("Relu", {"keeps NaN", 0, {}, {list(f32, {kNaN, -kInf})}, {list(f32, {kNaN, 0})}});
  check_op("Elu", {"double", 0, {}, {random(f64, {100}, -3, 3)}});
  check_op("Gelu", {"bfloat16", 0, {}, {random(bf16, {100}, -3, 3)}});
  check_op("Shrink", {"integers", 0, {{"bias", 1.5}, {"lambd", 2.0}}, {list(i8, {-5, 2, 5})}, {list(i8, {-3, 0, 3})}});
}

TEST_CASE("arithmetic") {
  check_cases(
      "Add", {{"broadcast both ways",
               0,
               {},
               {floats({2, 1}, {10, 20}), floats({2}, {1, 2})},
               {floats({2, 2}, {11, 12, 21, 22})}},
              {"across blocks", 0, {}, {random(f16, {3, 1, 700, 7}), random(f16, {5, 700, 1})}},
              {"rank 0", 0, {}, {floats({}, {1}), floats({}, {2})}, {floats({}, {3})}},
              {"empty", 0, {}, {floats({0, 1}, {}), floats({2}, {1, 2})}, {floats({0, 2}, {})}},
              {"wraps", 0, {}, {Tensor::ints({INT64_MAX}), Tensor::ints({1})}, {Tensor::ints({INT64_MIN})}},
              {"aligned at an axis before version 7",
               6,
               {{"broadcast", 1}, {"axis", 0}},
               {floats({2, 2}, {1, 2, 3, 4}), floats({2}, {10, 20})},
               {floats({2, 2}, {11, 12, 23, 24})}},
              {.name = "sizes differ", .inputs = {full(f32, {2}, 0), full(f32, {3}, 0)}, .error = "cannot broadcast"}});
  check_op("Sub", {"wraps", 0, {}, {list(u8, {1}), list(u8, {2})}, {list(u8, {255})}});
  check_op("Mul", {"wraps", 0, {}, {list(u16, {65535}), list(u16, {65535})}, {list(u16, {1})}});
  check_cases(
      "Div", {{"truncates, and never traps",
               0,
               {},
               {Tensor::ints({-7, 7, INT64_MIN, (1LL << 60) + 1}), Tensor::ints({2, 0, -1, 1})},
               {Tensor::ints({-3, 0, INT64_MIN, (1LL << 60) + 1})}},
              {"32 bits", 0, {}, {list(i32, {INT32_MIN}), list(i32, {-1})}, {list(i32, {INT32_MIN})}},
              {"above 2^63", 0, {}, {naturals({UINT64_MAX, 5}), naturals({2, UINT64_MAX})}, {naturals({INT64_MAX, 0})}},
              {"floats by zero", 0, {}, {list(f32, {-1, 0}), list(f32, {0, 0})}, {list(f32, {-kInf, kNaN})}}});
  const Tensors mixed_signs{Tensor::ints({-7, 7, -6, 1, INT64_MIN}), Tensor::ints({3, -3, 3, 0, -1})};
  check_cases("Mod",
              {{"the divisor's sign", 0, {}, mixed_signs, {Tensor::ints({2, -2, 0, 0, 0})}},
               {"the dividend's sign", 0, {{"fmod", 1}}, mixed_signs, {Tensor::ints({-1, 1, 0, 0, 0})}},
               {"floats", 0, {{"fmod", 1}}, {list(f32, {-7.5, 2}), list(f32, {2, kInf})}, {list(f32, {-1.5, 2})}}});
  check_cases(
      "Pow",
      {{"floats", 0, {}, {list(f32, {-3, -3, 4, -4}), list(f32, {2, 3, 0.5, 0.5})}, {list(f32, {9, -27, 2, kNaN})}},
       {"exact integers",
        0,
        {},
        {Tensor::ints({3, -1, 2, 0}), list(i32, {39, -3, -1, 0})},
        {Tensor::ints({4052555153018976267, -1, 0, 1})}},
       {"an odd exponent that float cannot hold",
        0,
        {},
        {list(f32, {-1}), Tensor::ints({(1 << 25) + 1})},
        {list(f32, {-1})}},
       {"a real exponent", 0, {}, {list(i32, {10}), list(f16, {0.5})}, {list(i32, {3})}}});
  check_op("Abs", {"the lowest integer", 0, {}, {list(i8, {-128, -3})}, {list(i8, {-128, 3})}});
  check_op("Sign", {"unsigned", 0, {}, {naturals({0, UINT64_MAX})}, {naturals({0, 1})}});
}

TEST_CASE("variadic operators, Clip, PRelu and Where") {
  const Tensors three{list(f32, {1, kNaN, 5}), list(f32, {2}), list(f32, {6, 0, kNaN})};
  check_op("Sum", {"three", 0, {}, three, {list(f32, {9, kNaN, kNaN})}});
  check_op("Mean", {"three", 0, {}, three, {list(f32, {3, kNaN, kNaN})}});
  check_op("Min", {"three", 0, {}, three, {list(f32, {1, kNaN, kNaN})}});
  check_cases("Max", {{"three", 0, {}, three, {list(f32, {6, kNaN, kNaN})}},
                      {"one", 0, {}, {list(i8, {-1})}, {list(i8, {-1})}},
                      {"above 2^63", 0, {}, {naturals({UINT64_MAX}), naturals({1})}, {naturals({UINT64_MAX})}}});
  const Tensor x = list(f32, {-kInf, 2, kInf, kNaN});
  check_cases(
      "Clip",
      {{"only a maximum", 13, {}, {x, {}, floats({}, {1})}, {list(f32, {-kInf, 1, 1, kNaN})}},
       {"only a minimum", 13, {}, {x, floats({}, {3})}, {list(f32, {3, 3, kInf, kNaN})}},
       {"crossed bounds", 13, {}, {x, floats({}, {3}), floats({}, {1})}, {list(f32, {1, 1, 1, kNaN})}},
       {"attributes", 6, {{"min", 0.0}, {"max", 6.0}}, {x}, {list(f32, {0, 2, 6, kNaN})}},
       {"integers", 13, {}, {Tensor::ints({INT64_MIN, INT64_MAX}), int64s({}, {-1})}, {Tensor::ints({-1, INT64_MAX})}},
       {.name = "many bounds", .inputs = {x, x}, .error = "single value"}});
  const Tensors slopes{full(f32, {1, 2, 2}, -1), list(f32, {2, 3})};
  check_cases("PRelu", {{"along the last axis", 16, {}, slopes, {floats({1, 2, 2}, {-2, -3, -2, -3})}},
                        {"along channels before version 7", 6, {}, slopes, {floats({1, 2, 2}, {-2, -2, -3, -3})}}});
  const Tensor condition = list(boolean, {1, 0});
  check_cases(
      "Where",
      {{"integers",
        0,
        {},
        {condition, Tensor::ints({INT64_MIN + 1}), int64s({2, 1}, {7, 8})},
        {int64s({2, 2}, {INT64_MIN + 1, 7, INT64_MIN + 1, 8})}},
       {"complex",
        0,
        {},
        {condition, Tensor(c64, {1}, list(f32, {1, 2}).storage()), Tensor(c64, {})},
        {Tensor(c64, {2}, list(f32, {1, 2, 0, 0}).storage())}},
       {"strings", 0, {}, {condition, strings({}, {"a"}), strings({2}, {"b", "c"})}, {strings({2}, {"a", "c"})}}});
}

TEST_CASE("comparisons, logic and bits") {
  const Tensors numbers{list(f32, {1, 2, 3, kNaN}), list(f32, {2})};
  for (const Known& test : std::vector<Known>{{"Equal", {0, 1, 0, 0}},
                                              {"Less", {1, 0, 0, 0}},
                                              {"Greater", {0, 0, 1, 0}},
                                              {"LessOrEqual", {1, 1, 0, 0}},
                                              {"GreaterOrEqual", {0, 1, 1, 0}}})
    check_op(test.op, {std::string(test.op), 0, {}, numbers, {list(boolean, test.values)}});
  check_op("Less", {"neighbours above 2^53",
                    0,
                    {},
                    {Tensor::ints({1LL << 60, -1}), Tensor::ints({(1LL << 60) + 1})},
                    {list(boolean, {1, 1})}});
  check_op("Equal", {"strings", 0, {}, {strings({2}, {"a", "b"}), strings({}, {"b"})}, {list(boolean, {0, 1})}});
  check_op("IsNaN", {"float8", 0, {}, {list(f8e4m3fnuz, {kNaN, 0})}, {list(boolean, {1, 0})}});
  check_op(
      "IsInf",
      {"only positive", 0, {{"detect_negative", 0}}, {list(f16, {-kInf, kInf, kNaN})}, {list(boolean, {0, 1, 0})}});

  const Tensors truths{list(boolean, {0, 0, 1, 1}), list(boolean, {0, 1, 0, 1})};
  for (const Known& test : std::vector<Known>{{"And", {0, 0, 0, 1}}, {"Or", {0, 1, 1, 1}}, {"Xor", {0, 1, 1, 0}}})
    check_op(test.op, {std::string(test.op), 0, {}, truths, {list(boolean, test.values)}});
  check_op("Not", {"both", 0, {}, {truths[0]}, {list(boolean, {1, 1, 0, 0})}});
  for (const Known& test : std::vector<Known>{{"BitwiseAnd", {4}}, {"BitwiseOr", {-2}}, {"BitwiseXor", {-6}}})
    check_op(test.op, {std::string(test.op), 0, {}, {list(i16, {-4}), list(i16, {6})}, {list(i16, test.values)}});
  check_op("BitwiseNot", {"bytes", 0, {}, {list(u8, {1})}, {list(u8, {254})}});
  const Tensors shifts{list(u32, {0x80000003}), list(u32, {1, 32, 200})};
  check_cases("BitShift", {{"left", 0, {{"direction", "LEFT"}}, shifts, {list(u32, {6, 0, 0})}},
                           {"right", 0, {{"direction", "RIGHT"}}, shifts, {list(u32, {0x40000001, 0, 0})}}});
}

TEST_CASE("Cast") {
  const Tensor wide = list(f32, {1e6, -kInf, kNaN, 1.3});
  const Tensor scales = list(f32, {0, 1.25, 3, kInf});
  const double least = std::ldexp(1, -127);
  check_cases(
      "Cast",
      {{"integers wrap", 0, {to(i8)}, {list(i16, {200})}, {list(i8, {-56})}},
       {"floats truncate", 0, {to(i32)}, {list(f32, {-1.9, 1.9, kNaN})}, {list(i32, {-1, 1, 0})}},
       {"to bool", 0, {to(boolean)}, {list(f32, {-0.0, 0.25, 256, kNaN})}, {list(boolean, {0, 1, 1, 1})}},
       {"overflow to infinity", 0, {to(f16)}, {Tensor::ints({70000, -3})}, {list(f16, {kInf, -3})}},
       {"saturates", 0, {to(f8e4m3fn)}, {wide}, {list(f8e4m3fn, {448, -448, kNaN, 1.25})}},
       {"does not saturate", 0, {to(f8e5m2), {"saturate", 0}}, {wide}, {list(f8e5m2, {kInf, -kInf, kNaN, 1.25})}},
       {"infinity saturates from 24", 24, {to(f8e4m3fnuz)}, {wide}, {list(f8e4m3fnuz, {240, -240, kNaN, 1.25})}},
       {"and is NaN before", 23, {to(f8e4m3fnuz)}, {wide}, {list(f8e4m3fnuz, {240, kNaN, kNaN, 1.25})}},
       {"exponents round up", 0, {to(f8e8m0)}, {scales}, {list(f8e8m0, {least, 2, 4, 1 / least})}},
       {"or down", 0, {to(f8e8m0), {"round_mode", "down"}}, {scales}, {list(f8e8m0, {least, 1, 2, 1 / least})}},
       {"or to nearest",
        0,
        {to(f8e8m0), {"round_mode", "nearest"}, {"saturate", 0}},
        {scales},
        {list(f8e8m0, {kNaN, 1, 4, kNaN})}},
       {"an odd count of packed integers", 0, {to(i4)}, {list(i32, {-8, 7, 9})}, {list(i4, {-8, 7, -7})}},
       {"from packed integers", 0, {to(i64)}, {list(i2, {-2, 1, -1})}, {Tensor::ints({-2, 1, -1})}},
       {"a named type in version 1", 1, {{"to", "DOUBLE"}}, {list(f32, {1.5})}, {list(f64, {1.5})}},
       {"to strings", 0, {to(string)}, {wide}, {strings({4}, {"1000000", "-INF", "NaN", "1.3"})}},
       {"from strings", 0, {to(f32)}, {strings({4}, {"1E6", "-inf", "nan", "+1.3"})}, {wide}},
       {"exact integers from strings",
        0,
        {to(i64)},
        {strings({2}, {"-9007199254740993", "100.5"})},
        {Tensor::ints({-9007199254740993, 100})}},
       {.name = "not a number",
        .attributes = {to(f32)},
        .inputs = {strings({}, {"1x"})},
        .error = "expected a number"}});
  check_op("CastLike", {"the second input's type", 0, {}, {list(f32, {2.5}), list(u8, {})}, {list(u8, {2})}});
  check_cases("BitCast", {{"float to integer", 0, {to(u32)}, {list(f32, {1})}, {list(u32, {0x3F800000})}},
                          {"packed", 0, {to(i4)}, {list(u4, {15, 1, 8})}, {list(i4, {-1, 1, -8})}},
                          {.name = "widths differ", .attributes = {to(u8)}, .inputs = {wide}, .error = "one width"}});
}

}  // namespace
}  // namespace ortx::test
