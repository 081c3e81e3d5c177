// Traced sizes: whatever code does with them, it does the same for every request that meets its conditions.
#include <doctest/doctest.h>

#include <random>

#include "engine/sizes/trace.h"
#include "engine/support/error.h"
#include "engine/values/shape.h"

namespace ortx::test {
namespace {

struct Traced {
  Trace trace;
  Trace::Scope scope{trace};
  Size batch = trace.add_symbol("batch", 4, 2);
  Size tokens = trace.add_symbol("tokens", 24, 2);

  bool serves(int64_t other_batch, int64_t other_tokens) {
    return trace.match(batch, other_batch) && trace.match(tokens, other_tokens) && trace.fits();
  }
};

TEST_CASE_FIXTURE(Traced, "exact arithmetic on sizes cancels, and sets no condition") {
  CHECK(always_equal(batch * (tokens + 5) * 768 / (batch * (tokens + 5) * 64), 12));
  CHECK(always_equal(ceil_div(batch * 16, 8), 2 * batch));
  CHECK(always_equal(smaller(tokens, INT64_MAX), tokens));
  CHECK(common_divisor(8, tokens * 64) == 8);
  CHECK((batch * tokens > 1));
  CHECK(trace.explain().empty());
  CHECK(serves(1000, 3));
  CHECK(!serves(1, 3));
}

TEST_CASE_FIXTURE(Traced, "a comparison becomes a condition, and a conversion pins") {
  CHECK((tokens <= 512));
  CHECK(serves(9, 512));
  CHECK(!serves(9, 513));
  REQUIRE(serves(4, 24));
  CHECK(static_cast<int64_t>(batch) == 4);
  CHECK((batch * 3).is_fixed());
  CHECK(!serves(9, 24));
}

TEST_CASE_FIXTURE(Traced, "sizes that are found equal become one, in what was made of them before too") {
  const Size total = trace.add_symbol("total", 28, 2);
  const Size halved = total * 6 / 4;
  CHECK((total == batch + tokens));
  CHECK(always_equal(halved, (batch + tokens) * 6 / 4));
}

TEST_CASE_FIXTURE(Traced, "the conditions of a part leave the plan alone") {
  const Trace::ConditionSet part = trace.conditions_of([&] { CHECK(common_divisor(8, tokens) == 8); });
  REQUIRE(serves(4, 25));
  CHECK(!trace.holds(part));
  REQUIRE(serves(5, 80));
  CHECK(trace.holds(part));
}

TEST_CASE_FIXTURE(Traced, "a request whose sizes overflow does not fit") {
  checked_multiply(batch, tokens);
  CHECK(!serves(int64_t{1} << 32, int64_t{1} << 32));
}

TEST_CASE("a size is refused outside its own trace") {
  const Size stale = Traced().batch;
  CHECK_THROWS(stale + 1);
  const Traced other;
  CHECK_THROWS(stale + 1);
}

// Random arithmetic that branches on its own results.
Shape run_program(uint64_t seed, Shape values) {
  std::mt19937_64 random(seed);
  for (int step = 0; step < 12; ++step) {
    const Size a = values[random() % values.size()];
    const Size b = random() % 2 == 0 ? values[random() % values.size()] : Size(random() % 9) - 2;
    const Size constant = 1 + random() % 8;
    switch (random() % 11) {
      case 0: values.push_back(a + b); break;
      case 1: values.push_back(a - b); break;
      case 2: values.push_back(a < 1000 && a > -1000 && b < 1000 && b > -1000 ? a * b : a); break;
      case 3: values.push_back(b == 0 ? a : a / b); break;
      case 4: values.push_back(b == 0 ? a : a % b); break;
      case 5: values.push_back(smaller(a, b)); break;
      case 6: values.push_back(larger(a, b)); break;
      case 7: values.push_back(ceil_div(a * constant, constant)); break;
      case 8: values.push_back(a == b ? a + 1 : b); break;
      case 9: values.emplace_back(common_divisor(constant, a)); break;
      default: values.push_back(a <= b ? a : b * 2);
    }
  }
  return values;
}

TEST_CASE("random programs: a trace that fits a request gives what plain integers would") {
  int64_t fitting = 0;
  int64_t wrong = 0;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    std::mt19937_64 random(seed);
    const auto draw = [&] { return static_cast<int64_t>(2 + random() % 7); };
    Trace trace;
    const Trace::Scope scope(trace);
    const Shape symbols{trace.add_symbol("a", draw(), 2), trace.add_symbol("b", draw(), 2),
                        trace.add_symbol("c", draw(), 2)};
    const Ints first = symbols.peek();
    const Shape traced = run_program(seed, symbols);
    wrong += traced.peek() != Ints(run_program(seed, first)) ? 1 : 0;

    for (int request = 0; request < 30; ++request) {
      const Ints sizes{draw(), draw(), draw()};
      for (size_t i = 0; i < sizes.size(); ++i) trace.match(symbols[i], sizes[i]);
      if (!trace.fits()) continue;
      ++fitting;
      wrong += traced.peek() != Ints(run_program(seed, sizes)) ? 1 : 0;
    }
  }
  CHECK(wrong == 0);
  CHECK(fitting > 2000);
}

}  // namespace
}  // namespace ortx::test
