#include <cmath>

#include "tests/support/check.h"

namespace ortx::test {
namespace {

using enum DType;

std::vector<Attribute> rule(const char* name, int64_t query_heads = 1, int64_t heads = 1) {
  return {{"update_rule", name}, {"q_num_heads", query_heads}, {"kv_num_heads", heads}};
}

TEST_CASE("LinearAttention") {
  const auto two = [](double a, double b) { return floats({1, 2, 1}, {a, b}); };
  const auto state = [](double value) { return floats({1, 1, 1, 1}, {value}); };
  const Tensor q = two(1, 2);
  const Tensor k = two(1, 1);
  const Tensor v = two(4, 6);
  const Tensor halving = two(std::log(0.5), std::log(0.5));
  const auto tokens = [](DType type, int64_t width, double low = -0.3, double high = 0.3) {
    return random(type, {2, 19, width}, low, high);
  };
  check_cases(
      "LinearAttention",
      {{"linear", 27, rule("linear"), {q, k, v}, {two(4, 20), state(10)}},
       {"gated", 27, rule("gated"), {q, k, v, state(8), halving}, {two(8, 20), state(10)}},
       {"delta", 27, rule("delta"), {q, k, v, {}, {}, two(0.5, 1)}, {two(2, 12), state(6)}},
       {"both", 27, rule("gated_delta"), {q, k, v, state(4), halving, two(0.5, 0.5)}, {two(3, 7.5), state(3.75)}},
       {"no tokens",
        27,
        rule("linear"),
        {floats({1, 0, 1}, {}), floats({1, 0, 1}, {}), floats({1, 0, 1}, {}), state(3)},
        {floats({1, 0, 1}, {}), state(3)}},
       {"shared heads, a decay for each row",
        27,
        rule("gated_delta", 6, 3),
        {tokens(f32, 48), tokens(f32, 24), tokens(f32, 150), {}, tokens(f32, 24, -1, 0), tokens(f32, 1, 0, 1)},
        {},
        2},
       {"a float32 state",
        27,
        rule("gated_delta", 2, 2),
        {tokens(f16, 16), tokens(f16, 16), tokens(f16, 10), random(f32, {2, 2, 8, 5}), tokens(f16, 2, -1, 0),
         tokens(f16, 2, 0, 1)},
        {},
        2},
       {.name = "no decay", .attributes = rule("gated"), .inputs = {q, k, v}, .error = "(decay) is missing"}});
}

TEST_CASE("CausalConvWithState") {
  const Tensor weights = floats({1, 1, 3}, {1, 10, 100});
  check_cases("CausalConvWithState",
              {{"shorter than the state",
                27,
                {},
                {floats({1, 1, 1}, {3}), weights, floats({1}, {0.5}), floats({1, 1, 2}, {1, 2})},
                {floats({1, 1, 1}, {321.5}), floats({1, 1, 2}, {2, 3})}},
               {"no past",
                27,
                {},
                {floats({1, 1, 2}, {1, 2}), weights},
                {floats({1, 1, 2}, {100, 210}), floats({1, 1, 2}, {1, 2})}},
               {"silu", 27, {{"activation", "silu"}}, {random(f16, {2, 40, 50}), random(f16, {40, 1, 4})}, {}, 2}});
}

}  // namespace
}  // namespace ortx::test
