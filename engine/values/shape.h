// Shapes, and the index arithmetic that operators share.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ortx {

using Ints = std::vector<int64_t>;
using Shape = Ints;
using Shapes = std::vector<Shape>;

std::string describe(const Shape& shape);  // [1,3,224,224]

inline int64_t rank_of(const Shape& shape) { return std::ssize(shape); }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

// Both throw on overflow, for sizes that come from a model.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);

// Throws if a size is negative or the product overflows.
int64_t element_count(std::span<const int64_t> shape);
int64_t element_count(const Shape& shape, int64_t first_axis, int64_t end_axis);

// Maps [-rank, rank) to [0, rank), and throws for anything else.
int64_t normalize_axis(int64_t axis, int64_t rank);
Ints normalize_axes(const Ints& axes, int64_t rank);  // Also throws for an axis named twice.

Shape broadcast_shapes(const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);

Ints iota(int64_t count);
Ints permute(const Ints& values, const Ints& order);  // result[i] = values[order[i]]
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
Rows rows_along(const Shape& shape, int64_t axis);
Rows rows_from(const Shape& shape, int64_t axis);  // `axis` and all later axes form one row.

}  // namespace ortx
