#include <cmath>

#include "tests/support/check.h"

namespace ortx::test {
namespace {

using enum DType;

OpCase seeded(std::string name, Tensors inputs, size_t outputs, std::vector<Attribute> attributes = {}) {
  return {.name = std::move(name),
          .attributes = std::move(attributes),
          .inputs = std::move(inputs),
          .output_count = outputs};
}

TEST_CASE("TopK") {
  const auto k = [](int64_t count) { return int64s({1}, {count}); };
  const Tensor odd = floats({5}, {0, NAN, -0.0, -HUGE_VAL, HUGE_VAL});
  const int64_t huge = int64_t{1} << 60;
  check_cases(
      "TopK",
      {{"k as an attribute", 1, {{"k", 2}}, {floats({3}, {1, 3, 3})}, {floats({2}, {3, 3}), int64s({2}, {1, 2})}},
       {"NaN is the largest, and the zeros tie",
        11,
        {},
        {odd, k(4)},
        {floats({4}, {NAN, HUGE_VAL, 0, 0}), int64s({4}, {1, 4, 0, 2})}},
       {"smallest", 11, {{"largest", 0}}, {odd, k(3)}, {floats({3}, {-HUGE_VAL, 0, 0}), int64s({3}, {3, 0, 2})}},
       {"integers that are the same double",
        11,
        {},
        {int64s({3}, {huge, -huge, huge + 1}), k(1)},
        {int64s({1}, {huge + 1}), int64s({1}, {2})}},
       seeded("long rows full of ties", {random(i8, {3, 5000}, -20, 20), k(700)}, 2),
       seeded("few of many", {random(f32, {2, 70001}), k(5)}, 2),
       seeded("all of an inner axis", {random(f16, {2, 333, 5}), k(333)}, 2, {{"axis", 1}, {"largest", 0}}),
       seeded("beyond the signed range", {random(u64, {100}, 0, 1.8e19), k(40)}, 2),
       seeded("none", {random(f32, {2, 3}), k(0)}, 2),
       seeded("no rows", {random(f32, {0, 3}), k(2)}, 2),
       {.name = "too many", .inputs = {odd, k(6)}, .error = "must be from 0 to 5"}});
}

TEST_CASE("Unique") {
  check_cases(
      "Unique",
      {{"in order of appearance",
        11,
        {{"sorted", 0}},
        {floats({6}, {2, NAN, 1, 2, NAN, 2})},
        {floats({3}, {2, NAN, 1}), int64s({3}, {0, 1, 2}), int64s({6}, {0, 1, 2, 0, 1, 0}), int64s({3}, {3, 2, 1})}},
       {"columns",
        11,
        {{"axis", -1}},
        {int64s({2, 3}, {1, 1, 1, 5, -2, 5})},
        {int64s({2, 2}, {1, 1, -2, 5}), int64s({2}, {1, 0}), int64s({3}, {1, 0, 1}), int64s({2}, {1, 2})}},
       {"strings", 11, {}, {strings({3}, {"b", "a", "b"})}, {strings({2}, {"a", "b"}), int64s({2}, {1, 0})}},
       {"rank 0", 11, {}, {floats({}, {7})}, {floats({1}, {7})}},
       {"empty", 11, {}, {floats({0}, {})}, {floats({0}, {}), int64s({0}, {}), int64s({0}, {}), int64s({0}, {})}},
       seeded("complex", {Tensor(c64, {50}, random(f32, {100}, 1, 1.0000003).storage())}, 4),
       seeded("many", {random(i8, {70, 130}, -100, 100)}, 4, {{"sorted", 0}}),
       seeded("many rows", {random(boolean, {900, 2, 3})}, 4, {{"axis", 0}})});
}

TEST_CASE("NonMaxSuppression") {
  // The second box overlaps the others by a third, and they do not touch.
  const Tensor boxes = floats({1, 3, 4}, {0, 0, 1, 2, 1, 3, 0, 1, 0, 2, 1, 4});
  const Tensor scores = floats({1, 2, 3}, {0.9, 0.8, 0.7, 0.1, 0.8, 0.7});
  const auto limit = [](int64_t count) { return int64s({1}, {count}); };
  const auto level = [](double value) { return floats({1}, {value}); };
  check_cases(
      "NonMaxSuppression",
      {{"a suppressed box suppresses no other",
        11,
        {},
        {boxes, scores, limit(9), level(0.3)},
        {int64s({3, 3}, {0, 0, 0, 0, 0, 2, 0, 1, 1})}},
       {"an overlap at the threshold stays",
        11,
        {},
        {boxes, scores, limit(2), level(1.0 / 3), level(0.75)},
        {int64s({3, 3}, {0, 0, 0, 0, 0, 1, 0, 1, 1})}},
       {"by default none is chosen", 10, {}, {boxes, scores}, {int64s({0, 3}, {})}},
       seeded("no boxes", {floats({1, 0, 4}, {}), floats({1, 2, 0}, {}), limit(3)}, 1),
       seeded("more boxes than threads",
              {random(f32, {2, 1300, 4}), random(f32, {2, 3, 1300}), limit(INT64_MAX), level(0.2)}, 1),
       seeded("centres", {random(f32, {1, 700, 4}, 0, 1), random(f32, {1, 2, 700}), limit(20), level(0.5), level(0.3)},
              1, {{"center_point_box", 1}})});
}

}  // namespace
}  // namespace ortx::test
