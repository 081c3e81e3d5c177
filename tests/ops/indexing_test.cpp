// Gathers, scatters, running sums and masks.
#include <algorithm>
#include <limits>

#include "engine/graph/reference.h"
#include "tests/support/check.h"

namespace ortx::test {
namespace {

using enum DType;
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

Tensor matrix() { return floats({2, 3}, {1, 2, 3, 4, 5, 6}); }

TEST_CASE("gathers") {
  check_cases(
      "Gather",
      {{"negative indices", 0, {{"axis", 1}}, {matrix(), int64s({1, 2}, {-1, 0})}, {floats({2, 1, 2}, {3, 1, 6, 4})}},
       {.name = "one constant index",
        .attributes = {{"axis", 1}},
        .inputs = {matrix(), int64s({}, {-2})},
        .expected = {floats({2}, {2, 5})},
        .constant_inputs = {1}},
       {"no indices", 0, {}, {matrix(), int64s({0}, {})}, {floats({0, 3}, {})}},
       {"rows of vectors", 0, {}, {random(f16, {50, 64}), random(i32, {3, 40}, -50, 49)}},
       {"a middle axis", 0, {{"axis", 2}}, {random(u8, {2, 3, 7, 6}, 0, 255), random(i64, {9}, -7, 6)}},
       {"strings", 0, {}, {strings({2}, {"a", "b"}), int64s({}, {1})}, {strings({}, {"b"})}},
       {.name = "beyond the end", .inputs = {matrix(), int64s({2}, {0, 2})}, .error = "out of range"},
       {.name = "from an empty axis", .inputs = {floats({0, 3}, {}), int64s({1}, {0})}, .error = "out of range"}});
  check_cases("GatherElements",
              {{"fewer rows than the data",
                0,
                {{"axis", -1}},
                {matrix(), int64s({1, 4}, {2, -3, 1, 1})},
                {floats({1, 4}, {3, 1, 2, 2})}},
               {"a middle axis", 0, {{"axis", 1}}, {random(f16, {4, 9, 11}), random(i32, {3, 20, 10}, -9, 8)}},
               {.name = "too wide", .inputs = {matrix(), full(i64, {1, 4}, 0)}, .error = "no larger"},
               {.name = "before the start", .inputs = {matrix(), full(i64, {1, 3}, -3)}, .error = "out of range"}});
  check_cases("GatherND",
              {{"elements", 0, {}, {matrix(), int64s({2, 2}, {1, -1, 0, 1})}, {floats({2}, {6, 2})}},
               {"batched", 0, {{"batch_dims", 1}}, {matrix(), int64s({2, 1}, {2, 0})}, {floats({2}, {3, 4})}},
               {"batched slices", 0, {{"batch_dims", 1}}, {random(f32, {3, 5, 5, 8}), random(i64, {3, 7, 2}, -5, 4)}},
               {.name = "too deep", .inputs = {matrix(), full(i64, {3}, 0)}, .error = "coordinates"},
               {.name = "beyond the end", .inputs = {matrix(), int64s({2}, {0, 3})}, .error = "out of range"}});
}

TEST_CASE("scatters apply duplicates in order") {
  const Tensors duplicates{floats({3}, {2, 2, 2}), int64s({4}, {0, -1, 0, 0}), floats({4}, {5, kNaN, 1, 3})};
  for (const auto& [reduction, first] : {std::pair{"none", 3.0}, {"add", 11}, {"mul", 30}, {"max", 5}, {"min", 1}}) {
    const std::vector<Attribute> attributes{{"reduction", reduction}};
    check_op("ScatterElements", {reduction, 0, attributes, duplicates, {floats({3}, {first, 2, kNaN})}});
    check_op("ScatterND", {reduction,
                           0,
                           attributes,
                           {random(f32, {9, 9, 8}), random(i64, {10, 70, 2}, -9, 8), random(f32, {10, 70, 8})}});
  }
  check_op("Scatter", {"the old name",
                       9,
                       {{"axis", 1}},
                       {matrix(), int64s({1, 1}, {2}), floats({1, 1}, {9})},
                       {floats({2, 3}, {1, 2, 9, 4, 5, 6})}});
  check_cases("ScatterElements",
              {{"integers that wrap",
                0,
                {{"axis", 1}, {"reduction", "mul"}},
                {random(i8, {4, 5, 6}, -99, 99), random(i32, {3, 12, 5}, -5, 4), random(i8, {3, 12, 5}, -99, 99)}},
               {"booleans",
                0,
                {{"reduction", "add"}},
                {full(boolean, {2}, 0), full(i64, {256}, 1), full(boolean, {256}, 1)},
                {tensor(boolean, {2}, {0, 1})}},
               {"strings",
                0,
                {},
                {strings({2}, {"a", "b"}), int64s({1}, {1}), strings({1}, {"c"})},
                {strings({2}, {"a", "c"})}},
               {.name = "beyond the end",
                .inputs = {matrix(), full(i64, {1, 3}, 2), full(f32, {1, 3}, 0)},
                .error = "out of range"}});
  check_cases("ScatterND",
              {{"a row", 0, {}, {matrix(), int64s({1}, {-1}), full(f32, {3}, 0)}, {floats({2, 3}, {1, 2, 3, 0, 0, 0})}},
               {"no updates", 0, {}, {matrix(), int64s({0, 1}, {}), floats({0, 3}, {})}, {matrix()}},
               {"no coordinates", 0, {}, {matrix(), int64s({0}, {}), full(f32, {2, 3}, 7)}, {full(f32, {2, 3}, 7)}},
               {.name = "updates of another shape",
                .inputs = {matrix(), int64s({1}, {0}), full(f32, {2}, 0)},
                .error = "updates"},
               {.name = "beyond the end",
                .attributes = {{"reduction", "add"}},
                .inputs = {matrix(), int64s({2, 1}, {0, 2}), matrix()},
                .error = "out of range"}});
}

TEST_CASE("TensorScatter and Col2Im") {
  const Tensor update = floats({2, 2}, {7, 8, 9, 10});
  check_cases("TensorScatter",
              {{"from the start", 0, {{"axis", 1}}, {matrix(), update}, {floats({2, 3}, {7, 8, 3, 9, 10, 6})}},
               {"circular",
                0,
                {{"axis", 1}, {"mode", "circular"}},
                {matrix(), update, int64s({2}, {5, -2})},
                {floats({2, 3}, {8, 2, 7, 4, 9, 10})}},
               {"heads", 0, {}, {random(f16, {2, 3, 10, 16}), random(f16, {2, 3, 4, 16}), int64s({2}, {6, 1})}},
               {.name = "overflows",
                .attributes = {{"axis", 1}},
                .inputs = {matrix(), update, int64s({2}, {0, 2})},
                .error = "out of range"}});
  check_cases("Col2Im", {{"overlapping blocks",
                          0,
                          {},
                          {floats({1, 2, 2}, {1, 2, 10, 20}), Tensor::ints({1, 3}), Tensor::ints({1, 2})},
                          {floats({1, 1, 1, 3}, {1, 12, 20})}},
                         {"every attribute",
                          0,
                          {{"strides", Ints{2, 1, 1}}, {"dilations", Ints{1, 2, 1}}, {"pads", Ints{1, 0, 0, 0, 1, 0}}},
                          {random(f32, {2, 24, 60}), Tensor::ints({7, 6, 5}), Tensor::ints({3, 2, 2})}},
                         {.name = "too many blocks",
                          .inputs = {full(f32, {1, 2, 3}, 0), Tensor::ints({1, 3}), Tensor::ints({1, 2})},
                          .error = "input"}});
}

TEST_CASE("running sums and products") {
  const Tensor last = int64s({}, {-1});
  const std::vector<Attribute> both{{"exclusive", 1}, {"reverse", 1}};
  check_cases("CumSum", {{"rows", 0, {}, {matrix(), last}, {floats({2, 3}, {1, 3, 6, 4, 9, 15})}},
                         {"exclusive and reversed", 0, both, {matrix(), last}, {floats({2, 3}, {5, 3, 0, 11, 6, 0})}},
                         {"four levels of chunks", 0, both, {random(i32, {70001}, -1e9, 1e9), last}},
                         {"a middle axis", 0, {}, {random(f16, {2, 300, 5}), int64s({}, {1})}},
                         {.name = "no such axis", .inputs = {matrix(), int64s({}, {2})}, .error = "out of range"}});
  check_cases("CumProd", {{"exclusive and reversed", 0, both, {matrix(), last}, {floats({2, 3}, {6, 3, 1, 30, 6, 1})}},
                          {"chunks", 0, {}, {random(f32, {3, 500}, 0.9, 1.1), last}}});
}

TEST_CASE("NonZero, Compress and OneHot") {
  check_cases(
      "NonZero",
      {{"NaN counts, and -0 does not", 0, {}, {floats({2, 2}, {-0.0, kNaN, 3, 0})}, {int64s({2, 2}, {0, 1, 1, 0})}},
       {"none", 0, {}, {full(f32, {2, 2}, 0)}, {int64s({2, 0}, {})}},
       {"empty", 0, {}, {floats({0, 2}, {})}, {int64s({2, 0}, {})}},
       {"rank 0", 0, {}, {floats({}, {1})}, {int64s({0, 1}, {})}},
       {"complex", 0, {}, {Tensor(c64, {2}, floats({4}, {0, 0, 0, 1}).storage())}, {int64s({1, 1}, {1})}},
       {"strings", 0, {}, {strings({2}, {"", "0"})}, {int64s({1, 1}, {1})}},
       {"many", 0, {}, {random(boolean, {7, 30, 41}, 0, 1)}}});
  const Tensor second = tensor(boolean, {2}, {0, 1});
  check_cases("Compress", {{"a short condition", 0, {{"axis", -1}}, {matrix(), second}, {floats({2, 1}, {2, 5})}},
                           {"flattened", 0, {}, {matrix(), second}, {floats({1}, {2})}},
                           {"nothing", 0, {{"axis", 0}}, {matrix(), full(boolean, {2}, 0)}, {floats({0, 3}, {})}}});
  const Tensors hot{floats({3}, {1.9, -2, 2}), floats({}, {2}), int64s({2}, {5, 7})};
  check_cases("OneHot", {{"negative indices count from the end", 11, {}, hot, {int64s({3, 2}, {5, 7, 7, 5, 5, 5})}},
                         {"but not before version 11", 9, {{"axis", 0}}, hot, {int64s({2, 3}, {5, 5, 5, 7, 5, 5})}}});
}

TEST_CASE("Dropout") {
  const Tensor training = full(boolean, {}, 1);
  check_cases(
      "Dropout",
      {{"inference", 13, {}, {matrix(), floats({}, {0.5})}, {matrix(), full(boolean, {2, 3}, 1)}},
       {"a float mask before version 10", 7, {}, {matrix()}, {matrix(), full(f32, {2, 3}, 1)}},
       {"training with ratio 0", 13, {}, {matrix(), floats({}, {0}), training}, {matrix(), full(boolean, {2, 3}, 1)}},
       {.name = "ratio 1", .inputs = {matrix(), floats({}, {1}), training}, .error = "ratio"}});

  const Tensors inputs{full(f32, {10000}, 3), floats({}, {0.25}), training};
  const Tensors outputs = run_reference(*bind_newest("Dropout", {{"seed", 1}}, 3, 2), inputs, {f32, boolean});
  Doubles expected = outputs[1].to<double>();
  CHECK(std::abs(std::ranges::count(expected, 0) - 2500) < 200);  // The standard deviation is 43.
  for (double& value : expected) value *= 4;
  check_close(outputs[0], floats({10000}, expected));
}

}  // namespace
}  // namespace ortx::test
