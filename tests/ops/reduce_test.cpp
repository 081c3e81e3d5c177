#include <cmath>

#include "engine/graph/reference.h"
#include "engine/plan/execution.h"
#include "tests/support/check.h"
#include "tests/support/devices.h"

namespace ortx::test {
namespace {

using enum DType;
constexpr double kInf = HUGE_VAL;

OpCase over(const std::string& name, const Tensor& x, const Ints& axes, const Tensors& expected = {}) {
  return {.name = name,
          .attributes = {{"keepdims", 0}},
          .inputs = {x, Tensor::ints(axes)},
          .expected = expected,
          .constant_inputs = {1}};
}

OpCase along(const std::string& name, const Tensor& x, int64_t axis, bool last, const Tensors& expected = {}) {
  return {name, 13, {{"axis", axis}, {"keepdims", 0}, {"select_last_index", last ? 1 : 0}}, {x}, expected};
}

// Whole numbers from a small range, so that rows have many ties.
Tensor with_ties(DType type, const Shape& shape, double high) {
  return tensor(type, shape, random(i32, shape, 0, high).to<double>());
}

TEST_CASE("Every reduction, of a row and of nothing") {
  struct Expected {
    std::string_view op;
    double of_row;  // Of {-3, 4, 1}.
    double of_nothing;
  };
  const double log_sum_exp = std::log(std::exp(-3) + std::exp(4) + std::exp(1));
  for (const Expected& e : {Expected{"ReduceSum", 2, 0},
                            {"ReduceMean", 2.0 / 3, NAN},
                            {"ReduceMax", 4, -kInf},
                            {"ReduceMin", -3, kInf},
                            {"ReduceProd", -12, 1},
                            {"ReduceL1", 8, 0},
                            {"ReduceL2", std::sqrt(26), 0},
                            {"ReduceSumSquare", 26, 0},
                            {"ReduceLogSum", std::log(2), -kInf},
                            {"ReduceLogSumExp", log_sum_exp, -kInf}}) {
    INFO(e.op);
    check_cases(e.op, {over("floats", floats({3}, {-3, 4, 1}), {0}, {floats({}, {e.of_row})}),
                       over("integers truncate", tensor(i32, {3}, {-3, 4, 1}), {-1}, {tensor(i32, {}, {e.of_row})}),
                       over("an empty axis", floats({2, 0}, {}), {1}, {full(f32, {2}, e.of_nothing)}),
                       over("no rows", floats({0, 2}, {}), {1}, {floats({0}, {})})});
  }
}

TEST_CASE("Reductions' axes") {
  const Tensor x = floats({2, 1, 2}, {1, -2, 3, 4});
  const Attribute noop{"noop_with_empty_axes", 1};
  check_cases("ReduceSum", {{"an attribute before 13", 11, {{"axes", Ints{-1}}}, {x}, {floats({2, 1, 1}, {-1, 7})}},
                            {"all by default", 13, {}, {x}, {floats({1, 1, 1}, {6})}},
                            {"given at run time", 13, {}, {x, Tensor::ints({0})}, {floats({1, 1, 2}, {4, 2})}},
                            {"a scalar", 13, {}, {floats({}, {5})}, {floats({}, {5})}},
                            over("an empty list", x, {}, {floats({}, {6})}),
                            {"twice", 13, {}, {x, Tensor::ints({0, -3})}, {floats({1, 1, 2}, {4, 2})}},
                            {.name = "out of range", .inputs = {x, Tensor::ints({3})}, .error = "out of range"}});
  check_op("ReduceSumSquare", {"no axes still squares", 18, {noop}, {x}, {floats({2, 1, 2}, {1, 4, 9, 16})}});
}

TEST_CASE("Reductions of extreme values") {
  const int64_t big = (int64_t{1} << 60) + 1;
  check_cases("ReduceMax",
              {over("NaN wins", floats({2, 3}, {1, NAN, 2, -kInf, -kInf, -kInf}), {1}, {floats({2}, {NAN, -kInf})}),
               over("booleans", tensor(boolean, {2, 2}, {0, 1, 0, 0}), {1}, {tensor(boolean, {2}, {1, 0})}),
               over("no int8", tensor(i8, {0}, {}), {0}, {tensor(i8, {}, {-128})})});
  check_op("ReduceMin", over("no uint8", tensor(u8, {0}, {}), {0}, {tensor(u8, {}, {255})}));
  check_op("ReduceMean", over("exact integers", int64s({2}, {-big, -big - 1}), {0}, {int64s({}, {-big})}));
  check_op("ReduceMean", over("a sum beyond float16", full(f16, {100}, 6e4), {0}, {full(f16, {}, 6e4)}));
  check_op("ReduceLogSumExp", over("no overflow", floats({4, 2}, {1e4, 1e4, -kInf, -kInf, kInf, kInf, -kInf, -200}),
                                   {1}, {floats({4}, {1e4 + std::log(2), -kInf, kInf, -200})}));
}

TEST_CASE("Reductions across every kind of pass") {
  check_cases(
      "ReduceMean",
      {over("short aligned rows", random(f16, {300, 64}), {1}), over("rows of a warp", random(f16, {37, 768}), {1}),
       over("ragged rows", random(f16, {19, 1001}), {1}), over("many short ragged rows", random(f16, {9001, 49}), {1}),
       over("long ragged rows in chunks", random(f16, {3, 70001}, 0, 1), {1}),
       over("squeeze and excite", random(f16, {1, 72, 56, 56}), {2, 3}),
       over("short columns", random(f16, {5, 3, 2056}), {1}),
       over("long columns in chunks", random(f32, {40000, 3}, 0, 1), {0}),
       over("axes that are apart", random(f32, {7, 5, 30, 11}), {0, 2, 3}),
       over("everything", random(f64, {3, 50, 700}, 0, 1), {})});
  check_op("ReduceMax", over("bytes", random(i8, {33, 515}, -128, 120), {1}));
  check_op("ReduceLogSumExp", over("columns", random(bf16, {2, 300, 24}, -30, 30), {1}));
  check_op("ReduceProd", over("wrapping around", tensor(i64, {40, 6}, Doubles(240, -7)), {0}));
}

TEST_CASE("Global pools") {
  const Tensor x = floats({1, 2, 1, 2}, {3, -4, 6, 8});
  for (const int version : {1, 22}) {
    check_op("GlobalAveragePool", {"by hand", version, {}, {x}, {floats({1, 2, 1, 1}, {-0.5, 7})}});
    check_op("GlobalMaxPool", {"by hand", version, {}, {x}, {floats({1, 2, 1, 1}, {3, 8})}});
    check_op("GlobalLpPool", {"by hand", version, {}, {x}, {floats({1, 2, 1, 1}, {5, 10})}});
  }
  check_op("GlobalLpPool", {"a float p", 1, {{"p", 1.0}}, {x}, {floats({1, 2, 1, 1}, {7, 14})}});
  check_cases("GlobalAveragePool",
              {{"7x7", 22, {}, {random(bf16, {3, 136, 7, 7})}},
               {"3-D", 22, {}, {random(f32, {2, 5, 3, 4, 6})}},
               {.name = "no channels", .inputs = {floats({2}, {1, 2})}, .error = "batch and channel"}});
  check_op("GlobalMaxPool", {"14x14", 22, {}, {random(f16, {2, 40, 14, 14})}});
}

TEST_CASE("ArgMax and ArgMin") {
  const Tensor ties = floats({2, 4}, {1, 5, 5, 1, 2, 0, 2, 0});
  const Tensor odd = floats({3, 3}, {-kInf, -kInf, -kInf, kInf, kInf, kInf, 1, NAN, NAN});
  const int64_t big = int64_t{1} << 62;
  check_cases("ArgMax",
              {{"axis 0, kept, by default", 1, {}, {ties}, {int64s({1, 4}, {1, 0, 0, 0})}},
               along("the first tie", ties, -1, false, {int64s({2}, {1, 0})}),
               along("the last tie", ties, 1, true, {int64s({2}, {2, 2})}),
               along("infinities and NaN", odd, 1, false, {int64s({3}, {0, 0, 1})}),
               along("infinities and NaN, last", odd, 1, true, {int64s({3}, {2, 2, 2})}),
               along("one element", floats({2, 1}, {4, 5}), 1, false, {int64s({2}, {0, 0})}),
               along("no rows", floats({0, 3}, {}), 1, false, {int64s({0}, {})}),
               along("integers beyond a double", int64s({3}, {big, big + 1, big}), 0, false, {int64s({}, {1})}),
               along("a long row of -inf", full(f16, {40001}, -kInf), 0, true, {int64s({}, {40000})}),
               along("short rows", with_ties(f16, {300, 64}, 9), 1, false),
               along("many ragged rows", with_ties(f16, {9000, 21}, 9), 1, true),
               along("long ragged rows", with_ties(f16, {3, 50257}, 2000), 1, false),
               along("channels", with_ties(f16, {2, 21, 16, 24}, 9), 1, false),
               along("long columns", with_ties(u8, {3000, 12}, 255), 0, true),
               {.name = "an empty axis", .inputs = {floats({0, 3}, {})}, .error = "is empty"},
               {.name = "a scalar", .inputs = {floats({}, {1})}, .error = "out of range"}});
  check_cases("ArgMin", {along("the first tie", ties, 1, false, {int64s({2}, {0, 1})}),
                         along("the last tie", ties, 1, true, {int64s({2}, {3, 3})}),
                         along("infinities and NaN", odd, 1, false, {int64s({3}, {0, 0, 1})}),
                         along("doubles", with_ties(f64, {5, 777, 3}, 50), 1, true)});
}

// The emulated device is left out, to spare its time and a second copy of the input.
TEST_CASE("ArgMax over more than 2^31 elements") {
  const int64_t winner = (int64_t{1} << 31) + 5;
  Tensor x(u8, {winner + 4});
  x.set<int64_t>(3, 1);
  x.set<int64_t>(winner, 2);
  x.set<int64_t>(winner + 2, 2);
  auto graph = std::make_shared<Graph>();
  graph->inputs = {graph->add_value(u8)};
  graph->nodes.push_back(make_node(*graph, bind_newest("ArgMax"), graph->inputs));
  graph->outputs = graph->nodes[0].outputs;
  CHECK(run_reference(*graph, {x})[0].tensor().item<int64_t>() == winner);
  for (const auto& device : running_devices())
    if (device->id() != "emulated") CHECK(Execution(graph, device).run({x})[0].tensor().item<int64_t>() == winner);
}

}  // namespace
}  // namespace ortx::test
