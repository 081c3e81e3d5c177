#include "engine/values/layout.h"

#include <algorithm>

#include "engine/support/error.h"

namespace ortx {

Layout Layout::dense(const Shape& shape) { return dense(shape, iota(rank_of(shape))); }

Layout Layout::dense(const Shape& shape, const Ints& order) {
  Layout layout{shape, Shape(shape.size())};
  Size stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    layout.strides[order[i]] = stride;
    if (shape[order[i]] > 0) stride = checked_multiply(stride, shape[order[i]]);
  }
  return layout;
}

bool Layout::is_dense() const {
  if (size() == 0) return true;
  Size stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis])
    if (shape[axis] != 1 && strides[axis] != stride) return false;
  return true;
}

Ints Layout::order() const {
  Ints places;
  for (int64_t axis = 0; axis < rank(); ++axis)
    if (shape[axis] > 1 && strides[axis] != 0) places.push_back(axis);
  Ints sorted = places;
  const auto distance = [&](int64_t axis) { return strides[axis] < 0 ? -strides[axis] : strides[axis]; };
  std::ranges::stable_sort(sorted, [&](int64_t a, int64_t b) { return distance(a) > distance(b); });
  Ints result = iota(rank());
  for (size_t i = 0; i < places.size(); ++i) result[places[i]] = sorted[i];
  return result;
}

int64_t Layout::offset_of(int64_t row_major_index) const {
  int64_t result = offset;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t size = shape[axis];
    result += row_major_index % size * static_cast<int64_t>(strides[axis]);
    row_major_index /= size;
  }
  return result;
}

Layout Layout::permuted(const Ints& order) const { return {permute(shape, order), permute(strides, order), offset}; }

Layout Layout::broadcast(const Shape& to) const {
  if (!broadcasts_to(shape, to)) throw ModelError("cannot broadcast {} to {}", describe(shape), describe(to));
  Layout result{to, Shape(to.size()), offset};
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] != 1) result.strides[to.size() - shape.size() + axis] = strides[axis];
  return result;
}

Layout Layout::sliced(int64_t axis, Size start, Size count, int64_t step) const {
  Layout result = *this;
  result.shape[axis] = count;
  if (!always_equal(start, 0) && count > 0) result.offset += start * strides[axis];
  if (step != 1 && count > 1) result.strides[axis] *= step;
  return result;
}

std::optional<Layout> Layout::reshaped(const Shape& to) const {
  ensure(element_count(to) == size(), "a reshape changes the element count");
  Layout result = dense(to);
  result.offset = offset;
  if (is_dense()) return result;
  Layout runs = *this;
  merge_axes({&runs, 1});
  // Each run of evenly spaced elements must be cut into whole axes of the new shape.
  int64_t run = runs.rank() - 1;
  Size covered = 1;
  for (size_t axis = to.size(); axis-- > 0;) {
    if (to[axis] > 1 && covered == runs.shape[run]) --run, covered = 1;
    result.strides[axis] = runs.strides[run] * covered;
    covered *= to[axis];
    if (runs.shape[run] % covered != 0) return std::nullopt;
  }
  return result;
}

Ints channels_last_order(int64_t rank) {
  Ints order = iota(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

void merge_axes(std::span<Layout> layouts) {
  const Shape shape = layouts.front().shape;
  size_t kept = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool merges = kept > 0 && std::ranges::all_of(layouts, [&](const Layout& layout) {
                          return layout.strides[kept - 1] == layout.strides[axis] * shape[axis];
                        });
    if (!merges) ++kept;
    for (Layout& layout : layouts) {
      layout.shape[kept - 1] = merges ? layout.shape[kept - 1] * shape[axis] : shape[axis];
      layout.strides[kept - 1] = layout.strides[axis];
    }
  }
  for (Layout& layout : layouts) {
    layout.shape.resize(kept);
    layout.strides.resize(kept);
  }
}

}  // namespace ortx
