#include "cuda_ops/fusion/block_copy.h"

#include <algorithm>

namespace ortx::cuda {
namespace {

constexpr int64_t kLargestBlock = 32;

int64_t vector_elements(const Array& array) { return std::min<int64_t>(16 / array.element_bytes(), 8); }

// Grows the block along the innermost axes until it spans one vector. Returns how many axes that took, or 0.
int cover_vector(const Layout& layout, int64_t elements, Shape& block) {
  int axes = 0;
  for (int64_t covered = 1; covered < elements; ++axes) {
    const int64_t axis = std::ranges::find(layout.strides, covered) - layout.strides.begin();
    if (axis == layout.rank()) return 0;
    const int64_t size = smaller(layout.shape[axis], elements / covered);
    if (layout.shape[axis] % size != 0 || elements / covered % size != 0) return 0;
    block[axis] = larger(block[axis], size);
    covered *= size;
  }
  return axes;
}

// One side of the copy.
struct Side {
  Ints elements;  // The block's elements in memory order.
  Shape vector_offsets;
  Shape block_strides;
};

std::optional<Side> side_of(const Layout& layout, const Shape& block, int64_t width) {
  Shape offsets;
  Ints index(block.size());
  do {
    offsets.push_back(std::inner_product(index.begin(), index.end(), layout.strides.begin(), Size(0)));
  } while (next_index(index, block));
  Side side{iota(std::ssize(offsets))};
  std::ranges::stable_sort(side.elements, {}, [&](int64_t element) { return offsets[element]; });
  bool aligned = layout.offset % width == 0;
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    const Size offset = offsets[side.elements[i]];
    if (i % width == 0) side.vector_offsets.push_back(offset);
    aligned &= offset == side.vector_offsets.back() + i % width && side.vector_offsets.back() % width == 0;
  }
  for (int64_t axis = 0; axis < layout.rank(); ++axis) {
    side.block_strides.push_back(layout.shape[axis] == block[axis] ? Size(0) : layout.strides[axis] * block[axis]);
    aligned &= side.block_strides.back() % width == 0;
  }
  return aligned ? std::optional(side) : std::nullopt;
}

}  // namespace

bool launch_block_copy(const Array& from, const Array& to, Launcher& gpu) {
  if (to.size() == 0 || to.size() > INT32_MAX) return false;
  const Ints order = to.layout.order();
  std::array layouts{from.layout.permuted(order), to.layout.permuted(order)};
  merge_axes(layouts);
  const auto& [source, target] = layouts;
  Shape block(target.shape.size(), 1);
  const int source_axes = cover_vector(source, vector_elements(from), block);
  const int target_axes = cover_vector(target, vector_elements(to), block);
  if (source_axes == 0 || target_axes == 0 || source_axes + target_axes == 2 || element_count(block) > kLargestBlock)
    return false;
  const std::optional<Side> reads = side_of(source, block, vector_elements(from));
  const std::optional<Side> writes = side_of(target, block, vector_elements(to));
  if (!reads || !writes) return false;

  std::vector<Argument> counts;
  for (int64_t axis = 0; axis < target.rank(); ++axis) counts.push_back(divisor(target.shape[axis] / block[axis]));
  const Argument blocks = struct_of(fmt::format("RowAxes<int, {}>", target.rank()), counts);
  const Ints shuffle = permute(inverse_permutation(reads->elements), writes->elements);
  const bool converts = from.type != to.type;
  gpu.for_each(to.size() / element_count(block),
               {"fusion/block_copy.cuh", fmt::format("copy_blocks<{}>", fmt::join(shuffle, ", "))},
               converts ? from : from.as_bits(), dims(reads->block_strides), dims(reads->vector_offsets),
               converts ? to : to.as_bits(), dims(writes->block_strides), dims(writes->vector_offsets), blocks);
  return true;
}

}  // namespace ortx::cuda
