#include "cuda_ops/ops/helpers/rows.h"

#include <algorithm>
#include <bit>

namespace ortx::cuda {
namespace {

constexpr int64_t kMostLanes = 512;
constexpr int64_t kLeastThreads = 128;

}  // namespace

Array as_spaced_rows(const Array& array, const Ints& order, Size length) {
  const Array dense = array.with(Layout::dense({array.size() / length, length}));
  std::optional<Layout> layout = array.permuted(order).layout.reshaped(dense.shape());
  if (!layout || (length > 1 && layout->strides[1] != 1)) return {};
  Array rows = array.with(*layout);
  return rows.vector_width(1) == dense.vector_width(1) ? rows : Array{};
}

Array output_in_spaced_rows(const Ints& order, Size length, Launcher& gpu) {
  const auto rows_of = [&](const Array& array) { return as_spaced_rows(array, order, length); };
  return rows_of(gpu.stored_output_if(0, order, [&](const Array& array) { return static_cast<bool>(rows_of(array)); }));
}

int64_t power_of_two_below(Size x) {
  const auto power = static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(x.peek(), 1)));
  ensure((power == 1 || x >= power) && x / 2 < power, "a size lies outside its own doubling");
  return power;
}

int64_t power_of_two_above(Size x) { return x <= 1 ? 1 : 2 * power_of_two_below(x - 1); }

RowTile RowTile::plan(Size length, int64_t width) {
  const Size count = length / width;
  const int64_t most_each = width >= 8 ? 4 : 8;  // At most 32 values, which leaves registers for many warps.
  const int64_t least_lanes = power_of_two_below(smaller(count, 4));
  const int64_t lanes = std::max(power_of_two_above(ceil_div(count, most_each)), least_lanes);
  return {width, lanes, ceil_div(count, lanes)};
}

Verdict RowTile::fits() const {
  return lanes <= kMostLanes ? yes() : no("a row would need the registers of {} threads", lanes);
}

Grid RowTile::grid(Size rows) const {
  const int64_t threads = std::max(lanes, kLeastThreads);
  return {.blocks = {ceil_div(rows, threads / lanes), 1, 1}, .threads = static_cast<int>(threads)};
}

std::string RowTile::device_type(DType element) const {
  return fmt::format("RowTile<Compute<{}>, {}, {}, {}>", device_name(element), width, lanes, vectors);
}

std::vector<Array> with_merged_axes(std::vector<Array> arrays, const Ints& order) {
  std::vector<Layout> layouts;
  layouts.reserve(arrays.size());
  for (const Array& array : arrays) layouts.push_back(array.layout.broadcast(arrays[0].shape()).permuted(order));
  merge_axes(layouts);
  for (size_t i = 0; i < arrays.size(); ++i)
    arrays[i].layout = layouts[i].rank() > 0 ? layouts[i] : layouts[i].broadcast({1});
  return arrays;
}

}  // namespace ortx::cuda
