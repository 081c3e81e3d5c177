#include "engine/values/shape.h"

#include <algorithm>
#include <numeric>

#include "engine/support/error.h"

namespace ortx {

// It is for messages, so it pins no size.
std::string describe(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape.peek(), ",")); }

Shape Shape::resolved() const {
  Shape result = *this;
  for (Size& size : result) size = size.resolved();
  return result;
}

Ints Shape::peek() const {
  Ints values;
  for (const Size size : *this) values.push_back(size.peek());
  return values;
}

// These look only at the request at hand: no plan serves another for which one of its sizes overflows.
Size checked_sum(Size a, Size b) {
  if (int64_t sum = 0; __builtin_add_overflow(a.peek(), b.peek(), &sum))
    throw ModelError("the size {} + {} overflows 64 bits", a, b);
  return a + b;
}

Size checked_product(Size a, Size b) {
  if (int64_t product = 0; __builtin_mul_overflow(a.peek(), b.peek(), &product))
    throw ModelError("the size {} x {} overflows 64 bits", a, b);
  return a * b;
}

Size element_count(const Shape& shape) { return element_count(shape, 0, rank_of(shape)); }

Size element_count(const Shape& shape, int64_t first_axis, int64_t end_axis) {
  ensure(0 <= first_axis && first_axis <= end_axis && end_axis <= rank_of(shape), "axes outside the shape");
  const auto sizes = std::span(shape).subspan(first_axis, end_axis - first_axis);
  // Zeros are left out of the product so that strides and partial products of an empty tensor cannot overflow either.
  Size count = 1;
  bool empty = false;
  for (const Size size : sizes) {
    if (size > 0) {
      if (int64_t product = 0; __builtin_mul_overflow(count.peek(), size.peek(), &product))
        throw ModelError("the element count of the shape [{}] overflows 64 bits", fmt::join(sizes, ","));
      count *= size;
    } else if (size < 0) {
      throw ModelError("the shape [{}] has a negative size", fmt::join(sizes, ","));
    } else {
      empty = true;
    }
  }
  return empty ? Size(0) : count;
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
    Size& size = result[skipped + axis];
    if (size == 1) size = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != size)
      throw ModelError("cannot broadcast {} with {}: sizes {} and {} differ", describe(a), describe(b), size,
                       shorter[axis]);
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(), [](Size a, Size b) { return a == 1 || a == b; });
}

Ints iota(int64_t count) {
  Ints result(count);
  std::iota(result.begin(), result.end(), 0);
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

RowSizes rows_along(const Shape& shape, int64_t axis) {
  axis = normalize_axis(axis, rank_of(shape));
  return {element_count(shape, 0, axis), shape[axis], element_count(shape, axis + 1, rank_of(shape))};
}

RowSizes rows_from(const Shape& shape, int64_t axis) {
  axis = normalize_axis(axis, rank_of(shape));
  return {element_count(shape, 0, axis), element_count(shape, axis, rank_of(shape)), 1};
}

}  // namespace ortx
