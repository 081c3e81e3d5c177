// Einsum, Det and the losses.
#include <cmath>

#include "tests/support/check.h"

namespace ortx::test {
namespace {

using enum DType;

OpCase einsum(const std::string& equation, Tensors inputs, Tensors expected = {}, std::string error = {}) {
  return {.name = equation,
          .attributes = {{"equation", equation}},
          .inputs = std::move(inputs),
          .expected = std::move(expected),
          .error = std::move(error)};
}

TEST_CASE("Einsum") {
  const Tensor square = floats({2, 2}, {1, 2, 3, 4});
  const Tensor pair = floats({2}, {1, 10});
  check_cases("Einsum",
              {einsum("ii", {square}, {floats({}, {5})}),
               einsum("iii->i", {floats({2, 2, 2}, {0, 1, 2, 3, 4, 5, 6, 7})}, {floats({2}, {0, 7})}),
               einsum("aB", {square}, {floats({2, 2}, {1, 3, 2, 4})}),
               einsum("i, j, ij ->", {pair, pair, square}, {floats({}, {451})}),
               einsum(",i", {floats({}, {2}), pair}, {floats({2}, {2, 20})}),
               einsum("ij,j->i", {square, floats({1}, {2})}, {floats({2}, {6, 14})}),
               einsum("i...,...->...i", {square, pair}, {floats({2, 2}, {1, 3, 20, 40})}),
               einsum("ij,jk", {floats({2, 0}, {}), floats({0, 1}, {})}, {floats({2, 1}, {0, 0})}),
               einsum("i,i", {full(u8, {2}, 12), full(u8, {2}, 12)}, {tensor(u8, {}, {32})}),
               einsum("i,j->j", {full(f16, {4}, 32768), full(f16, {1}, 0.125)}, {tensor(f16, {1}, {16384})}),
               einsum("bqhd,bkhd->bhqk", {random(f16, {2, 33, 3, 40}), random(f16, {2, 70, 3, 40})}),
               einsum("ij,jk", {square, random(f32, {3, 2})}, {}, "has size 3, but its label has size 2"),
               einsum("ijk", {square}, {}, "names 3 axes"), einsum("ij->ik", {square}, {}, "no operand has it"),
               einsum("i.j", {square}, {}, "only letters")});
}

TEST_CASE("Det") {
  check_cases(
      "Det",
      {{"a swap, and a singular one", 11, {}, {floats({2, 2, 2}, {0, 2, 3, 4, 0, 1, 0, 2})}, {floats({2}, {-6, 0})}},
       {"only the result need be in range",
        22,
        {},
        {tensor(f64, {3, 3}, {1e200, 0, 0, 0, 1e200, 0, 0, 0, 1e-300})},
        {tensor(f64, {}, {1e100})}},
       {"no rows", 22, {}, {floats({0, 0}, {})}, {floats({}, {1})}},
       {.name = "large", .inputs = {random(f32, {3, 40, 40})}},
       {.name = "many", .inputs = {random(f16, {20, 30, 3, 3})}},
       {.name = "not square", .inputs = {random(f32, {2, 3})}, .error = "two equal sizes"}});
}

TEST_CASE("losses") {
  const Tensor logs = floats({3, 2}, {-1, -2, -HUGE_VAL, -4, -5, -6});
  const Tensor targets = int64s({3}, {1, -100, 0});
  const Attribute ignoring{"ignore_index", -100};
  check_cases(
      "NegativeLogLikelihoodLoss",
      {{"the mean is by weight", 13, {ignoring}, {logs, targets, floats({2}, {1, 3})}, {floats({}, {2.75})}},
       {"none", 22, {ignoring, {"reduction", "none"}}, {logs, targets}, {floats({3}, {2, 0, 5})}},
       {"a sum beyond float16", 22, {}, {full(f16, {9000, 1}, -10), full(i32, {9000}, 0)}, {tensor(f16, {}, {10})}},
       {.name = "no such class", .inputs = {logs, int64s({3}, {0, 2, 0})}, .error = "index"}});
  check_cases("SoftmaxCrossEntropyLoss",
              {{"even scores",
                12,
                {{"reduction", "sum"}},
                {full(f32, {1, 4, 2}, 1e4), int64s({1, 2}, {0, 3})},
                {floats({}, {2 * std::log(4)}), full(f32, {1, 4, 2}, -std::log(4))}},
               {"large",
                13,
                {{"ignore_index", 2}},
                {random(f32, {5, 40, 70}), random(i32, {5, 70}, 0, 39), random(f32, {40}, 0, 1)}}});
}

}  // namespace
}  // namespace ortx::test
