#include "cuda_ops/ops/helpers/rows.h"

#include <algorithm>
#include <bit>

namespace ortx::cuda {
namespace {

constexpr int64_t kMostLanes = 512;
constexpr int64_t kLeastThreads = 128;

}  // namespace

RowTile RowTile::plan(int64_t length, int64_t width) {
  const auto count = static_cast<uint64_t>(length / width);
  const uint64_t most_each = width >= 8 ? 4 : 8;  // At most 32 values, which leaves registers for many warps.
  const uint64_t least_lanes = std::min<uint64_t>(std::bit_floor(count), 4);
  const auto lanes = static_cast<int64_t>(std::max(std::bit_ceil((count + most_each - 1) / most_each), least_lanes));
  return {width, lanes, ceil_div(length / width, lanes)};
}

Verdict RowTile::fits() const {
  return lanes <= kMostLanes ? yes() : no("a row would need the registers of {} threads", lanes);
}

Grid RowTile::grid(int64_t rows) const {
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
