// Shapes, and the index arithmetic that operators share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/sizes/size.h"

namespace ortx {

using Ints = std::vector<int64_t>;

// Sizes along each axis, or any other list of numbers that may follow from them. As Ints, they are pinned.
class Shape : public std::vector<Size> {
 public:
  using vector::vector;
  Shape() = default;
  Shape(const Ints& sizes) : vector(sizes.begin(), sizes.end()) {}
  operator Ints() const { return {begin(), end()}; }

  bool is_fixed() const { return std::ranges::all_of(*this, &Size::is_fixed); }
  Shape resolved() const;
  Ints peek() const;
  // The ranks are compared first, so that they alone can settle it with no condition.
  friend bool operator==(const Shape& a, const Shape& b) { return std::ranges::equal(a, b); }
  friend bool operator==(const Shape& a, const Ints& b) { return std::ranges::equal(a, b); }
};
using Shapes = std::vector<Shape>;

inline bool always_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](Size x, Size y) { return always_equal(x, y); });
}

std::string describe(const Shape& shape);  // [1,3,224,224]

inline int64_t rank_of(const Shape& shape) { return std::ssize(shape); }
template <std::same_as<Ints> List>
int64_t rank_of(const List& list) {
  return std::ssize(list);
}

// The arithmetic below gives a Size if it is given one.
template <class A, class B>
using SizeOrInt = std::conditional_t<std::same_as<A, Size> || std::same_as<B, Size>, Size, int64_t>;

template <class A, class B>
constexpr SizeOrInt<A, B> ceil_div(A a, B b) {
  using Int = SizeOrInt<A, B>;
  return (Int(a) + Int(b) - 1) / Int(b);
}
template <class A, class B>
constexpr SizeOrInt<A, B> round_up(A a, B multiple) {
  return ceil_div(a, multiple) * SizeOrInt<A, B>(multiple);
}

// Both throw on overflow, for sizes that come from a model.
Size checked_sum(Size a, Size b);
Size checked_product(Size a, Size b);
template <class A, class B>
SizeOrInt<A, B> checked_add(A a, B b) {
  return checked_sum(a, b);
}
template <class A, class B>
SizeOrInt<A, B> checked_multiply(A a, B b) {
  return checked_product(a, b);
}

// Throws if a size is negative or the product overflows.
Size element_count(const Shape& shape);
Size element_count(const Shape& shape, int64_t first_axis, int64_t end_axis);
template <std::same_as<Ints> List>
int64_t element_count(const List& sizes) {
  return element_count(Shape(sizes));
}

// Maps [-rank, rank) to [0, rank), and throws for anything else.
int64_t normalize_axis(int64_t axis, int64_t rank);
Ints normalize_axes(const Ints& axes, int64_t rank);  // Also throws for an axis named twice.

Shape broadcast_shapes(const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);

Ints iota(int64_t count);
// result[i] = values[order[i]]
template <class List = Ints>
List permute(const List& values, const Ints& order) {
  List result;
  result.reserve(order.size());
  for (const int64_t source : order) result.push_back(values.at(source));
  return result;
}
Ints inverse_permutation(const Ints& order);

// Steps `index` through `shape` in row-major order; false once it has wrapped around to the start.
bool next_index(Ints& index, const Shape& shape);

// A tensor seen as [outer, length, inner]: outer * inner rows, whose elements lie `inner` apart.
struct Rows {
  int64_t outer;
  int64_t length;
  int64_t inner;

  int64_t count() const { return outer * inner; }
  int64_t start(int64_t row) const { return row / inner * length * inner + row % inner; }
};
// The same for planning, which should not pin them. The reference's loops are faster over plain Rows.
struct RowSizes {
  Size outer;
  Size length;
  Size inner;

  Size count() const { return outer * inner; }
  operator Rows() const { return {outer, length, inner}; }
};

RowSizes rows_along(const Shape& shape, int64_t axis);
RowSizes rows_from(const Shape& shape, int64_t axis);  // `axis` and all later axes form one row.

}  // namespace ortx
