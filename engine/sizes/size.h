// Sizes that remember how they were computed, so that what is planned for one shape serves others.
//
// Planning code is ordinary code that runs once, on the sizes of the first request. While it runs, a Trace notes
//   - each sum, product or quotient of sizes, as an expression that can be evaluated for another request;
//   - each comparison, as a condition: the plan serves only requests for which it comes out the same;
//   - each conversion to int64_t, as the condition that the size keeps this very value. It is then "pinned".
// So code that knows nothing of all this is still right. It only gives a plan that fewer shapes can share.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace ortx {

class Size {
 public:
  enum class Operation : uint8_t { sum, difference, product, quotient, remainder, least, most, gcd };

  Size() = default;
  template <std::integral T>
  [[gnu::always_inline]] constexpr Size(T value) : value_(static_cast<int64_t>(value)) {}
  [[gnu::always_inline]] operator int64_t() const { return node_ == 0 ? value_ : pinned(); }

  // Whether it is the same for every request that the plan serves.
  bool is_fixed() const { return node_ == 0 || resolved().node_ == 0; }
  // Its value for the request at hand, with no condition: for messages, never for a decision.
  int64_t peek() const { return node_ == 0 ? value_ : current_value(); }

#define ORTX_SIZE_OPERATOR(Result, symbol, traced)                       \
  [[gnu::always_inline]] friend Result operator symbol(Size a, Size b) { \
    if ((a.node_ | b.node_) == 0) [[likely]]                             \
      return a.value_ symbol b.value_;                                   \
    return traced;                                                       \
  }                                                                      \
  template <std::integral T>                                             \
  [[gnu::always_inline]] friend Result operator symbol(Size a, T b) {    \
    if (a.node_ == 0) [[likely]]                                         \
      return a.value_ symbol static_cast<int64_t>(b);                    \
    return a symbol Size(b);                                             \
  }                                                                      \
  template <std::integral T>                                             \
  [[gnu::always_inline]] friend Result operator symbol(T a, Size b) {    \
    if (b.node_ == 0) [[likely]]                                         \
      return static_cast<int64_t>(a) symbol b.value_;                    \
    return Size(a) symbol b;                                             \
  }
  ORTX_SIZE_OPERATOR(Size, +, apply(Operation::sum, a, b))
  ORTX_SIZE_OPERATOR(Size, -, apply(Operation::difference, a, b))
  ORTX_SIZE_OPERATOR(Size, *, apply(Operation::product, a, b))
  ORTX_SIZE_OPERATOR(Size, /, apply(Operation::quotient, a, b))
  ORTX_SIZE_OPERATOR(Size, %, apply(Operation::remainder, a, b))
  ORTX_SIZE_OPERATOR(bool, ==, test_equal(a, b))
  ORTX_SIZE_OPERATOR(bool, !=, !test_equal(a, b))
  ORTX_SIZE_OPERATOR(bool, <, test_less(a, b))
  ORTX_SIZE_OPERATOR(bool, >, test_less(b, a))
  ORTX_SIZE_OPERATOR(bool, <=, !test_less(b, a))
  ORTX_SIZE_OPERATOR(bool, >=, !test_less(a, b))
#undef ORTX_SIZE_OPERATOR

  Size operator-() const { return 0 - *this; }
  Size& operator+=(Size other) { return *this = *this + other; }
  Size& operator-=(Size other) { return *this = *this - other; }
  Size& operator*=(Size other) { return *this = *this * other; }
  Size& operator/=(Size other) { return *this = *this / other; }
  Size& operator++() { return *this += 1; }
  Size& operator--() { return *this -= 1; }

  // In its simplest form, given the sizes that have turned out to be equal.
  Size resolved() const;
  // Names the expression. Two resolved sizes with one identity are equal for every request.
  struct Identity {
    int64_t value;
    uint32_t node;
    auto operator<=>(const Identity&) const = default;
  };
  Identity identity() const { return {value_, node_}; }
  bool is_traced() const { return node_ != 0; }

  static Size apply(Operation operation, Size a, Size b);

 private:
  friend class Trace;
  int64_t pinned() const;
  int64_t current_value() const;
  static bool test_equal(Size a, Size b);
  static bool test_less(Size a, Size b);

  int64_t value_ = 0;   // Only if it has no node.
  uint32_t node_ = 0;   // Its expression in the trace, or 0.
  uint32_t trace_ = 0;  // Which trace that is. Using a size under any other is a bug, and is caught.
};

// Unlike std::min and std::max, these set no condition.
inline Size smaller(Size a, Size b) { return Size::apply(Size::Operation::least, a, b); }
inline Size larger(Size a, Size b) { return Size::apply(Size::Operation::most, a, b); }
// It pins the result alone: all odd sizes share a plan, for instance.
inline int64_t common_divisor(Size a, Size b) { return Size::apply(Size::Operation::gcd, a, b); }
// Whether they are equal for every request that the plan serves. It sets no condition, so a rewrite that asks this
// does not make a variant of the plan for each size that happens to equal another.
inline bool always_equal(Size a, Size b) { return a.resolved().identity() == b.resolved().identity(); }

inline int64_t format_as(Size size) { return size; }

}  // namespace ortx

template <std::integral T>
struct std::common_type<ortx::Size, T> {
  using type = ortx::Size;
};
template <std::integral T>
struct std::common_type<T, ortx::Size> {
  using type = ortx::Size;
};
