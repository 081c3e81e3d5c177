#include "engine/values/shape.h"

#include <algorithm>
#include <numeric>

#include "engine/support/error.h"

namespace ortx {

std::string describe(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw ModelError("the size {} + {} overflows 64 bits", a, b);
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw ModelError("the size {} x {} overflows 64 bits", a, b);
  return product;
}

int64_t element_count(std::span<const int64_t> shape) {
  // Zeros are left out of the product so that strides and partial products of an empty tensor cannot overflow either.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) throw ModelError("the shape [{}] has a negative size", fmt::join(shape, ","));
    empty |= size == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count))
      throw ModelError("the element count of the shape [{}] overflows 64 bits", fmt::join(shape, ","));
  }
  return empty ? 0 : count;
}

int64_t element_count(const Shape& shape, int64_t first_axis, int64_t end_axis) {
  ensure(0 <= first_axis && first_axis <= end_axis && end_axis <= rank_of(shape), "axes outside the shape");
  return element_count(std::span(shape).subspan(first_axis, end_axis - first_axis));
}

int64_t normalize_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) throw ModelError("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints normalize_axes(const Ints& axes, int64_t rank) {
  Ints result;
  std::vector<bool> seen(rank);
  for (const int64_t axis : axes) {
    result.push_back(normalize_axis(axis, rank));
    if (seen[result.back()]) throw ModelError("axis {} appears twice in {}", result.back(), describe(axes));
    seen[result.back()] = true;
  }
  return result;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  const size_t skipped = result.size() - shorter.size();
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& size = result[skipped + axis];
    if (size == 1) size = shorter[axis];
    if (shorter[axis] != size && shorter[axis] != 1)
      throw ModelError("cannot broadcast {} with {}: sizes {} and {} differ", describe(a), describe(b), size,
                       shorter[axis]);
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(), [](int64_t a, int64_t b) { return a == 1 || a == b; });
}

Ints iota(int64_t count) {
  Ints result(count);
  std::iota(result.begin(), result.end(), 0);
  return result;
}

Ints permute(const Ints& values, const Ints& order) {
  Ints result;
  result.reserve(order.size());
  for (const int64_t source : order) result.push_back(values.at(source));
  return result;
}

Ints inverse_permutation(const Ints& order) {
  Ints result(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) result.at(order[i]) = i;
  return result;
}

bool next_index(Ints& index, const Shape& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

Rows rows_along(const Shape& shape, int64_t axis) {
  axis = normalize_axis(axis, rank_of(shape));
  return {element_count(shape, 0, axis), shape[axis], element_count(shape, axis + 1, rank_of(shape))};
}

Rows rows_from(const Shape& shape, int64_t axis) {
  axis = normalize_axis(axis, rank_of(shape));
  return {element_count(shape, 0, axis), element_count(shape, axis, rank_of(shape)), 1};
}

}  // namespace ortx
