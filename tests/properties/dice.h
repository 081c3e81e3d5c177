#pragma once

#include <algorithm>
#include <cstdlib>
#include <random>

#include "engine/values/shape.h"

namespace ortx::test {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  // Both ends are included.
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(engine_() % (high - low + 1)); }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  template <class Range>
  auto& pick_from(Range& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }
  Ints permutation(int64_t count) {
    Ints order = iota(count);
    std::ranges::shuffle(order, engine_);
    return order;
  }

 private:
  std::mt19937_64 engine_;
};

// How much of a seeded search to run, or where to start it.
inline int64_t number_from_environment(const char* name, int64_t fallback) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets it while tests run.
  return text ? std::stoll(text) : fallback;
}

}  // namespace ortx::test
