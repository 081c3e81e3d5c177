#include "cuda_ops/matrix/product.h"

#include <algorithm>
#include <numeric>

#include "cuda_ops/matrix/operands.h"
#include "cuda_ops/matrix/tile_choice.h"
#include "cuda_ops/matrix/wgmma.h"

namespace ortx::cuda {
namespace {

// With fewer elements in all, a launch is all that a product costs, and the general kernel needs no copies.
constexpr int64_t kFewestElements = 512;
// Rows, columns and steps are 32-bit, with room for a tile past the edge.
constexpr int64_t kLargestSize = 1 << 30;

int narrow(int64_t value) { return static_cast<int>(value); }

Argument tiling_of(const Product& product, const TileConfig& tile, int64_t piece_bytes) {
  const int64_t down = ceil_div(product.rows, int64_t{tile.rows} * tile.sharers);
  const int64_t across = ceil_div(product.columns, tile.columns);
  const bool rows_go_first = product.columns * product.taps() > product.rows;
  return struct_of(
      "Tiling", {narrow(product.rows), narrow(product.columns), narrow(product.depth()), narrow(tile.steps),
                 narrow(product.window ? 0 : product.rows), narrow(product.window ? product.columns : 0), tile.stages,
                 narrow(tile.staging_offset()), narrow(tile.barrier_offset()), rows_go_first ? 1 : 0,
                 narrow(product.batch * down * across), divisor(product.taps()), divisor(rows_go_first ? down : across),
                 divisor(rows_go_first ? across : down),
                 divisor(ceil_div(product.depth() * product.a.element_bytes(), piece_bytes))});
}

Argument windows_of(const Product& product) {
  const Window window = product.window.value_or(Window{});
  const auto spatial = product.a.layout.strides.begin() + 1;
  Argument result = struct_of(fmt::format("Windows<{}>", window.rank()),
                              {dims(window.input), dims({spatial, spatial + window.rank()}), dims(window.strides),
                               dims(window.dilations), dims(window.pads_begin)});
  for (const Ints& sizes : {window.output, window.kernel})
    for (const int64_t size : sizes.empty() ? Ints{1} : sizes) result.append(divisor(size));
  return result;
}

int64_t stride_of(const Array& array, int64_t axis) {
  return array.shape()[axis] == 1 ? 0 : array.layout.strides[axis];
}

void launch_on_warps(const Product& product, const TileConfig& tile, const Store& store, Grid grid, Launcher& gpu) {
  const Array& a = product.a;
  const Array& b = product.b;
  const Argument strides =
      product.window
          ? struct_of("ProductStrides", {stride_of(a, a.rank() - 2), stride_of(a, 0), product.columns * stride_of(b, 1),
                                         stride_of(b, 0), stride_of(b, 1)})
          : struct_of("ProductStrides",
                      {stride_of(a, 0), stride_of(a, 1), stride_of(b, 0), int64_t{0}, stride_of(b, 1)});
  grid.threads = 2 * tile.rows;
  const std::string name = fmt::format("warp_product<{}, {}, {}, {}, {}>", tile.rows, tile.columns, tile.split,
                                       tile.stages, needs_float32_accuracy(gpu));
  gpu.run(grid, {"matrix/warp_product.cuh", name, store.definitions}, a, b, strides, tiling_of(product, tile, 16),
          windows_of(product), store.argument);
}

// The windows as the copy engine wants them: the range of their corners, beyond the image's own edges.
TensorMap window_map(const Product& product, const Window& window) {
  Layout layout = product.a.layout;
  layout.shape.pop_back();
  layout.strides.pop_back();
  layout.shape.back() *= product.depth();
  layout.strides.back() = 1;
  TensorMap map{.array = product.a.with(layout), .window_strides = window.strides};
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    map.lower_corner.push_back(-window.pads_begin[axis]);
    map.upper_corner.push_back(window.position(axis, window.output[axis] - 1, 0) + 1 - window.input[axis]);
  }
  return map;
}

bool copy_engine_can_feed(const Product& product) {
  if (!product.window) return true;
  const Window& window = *product.window;
  if (product.batch > 1 && product.depth() * product.a.element_bytes() % 32 != 0) return false;
  const int64_t limit = window.rank() == 1 ? 32768 : window.rank() == 2 ? 128 : 16;  // 16 bits, shared by the axes.
  const TensorMap map = window_map(product, window);
  for (int64_t axis = 0; axis < window.rank(); ++axis)
    if (window.strides[axis] > 8 || window.extent(axis) > 2 * limit || map.lower_corner[axis] < -limit ||
        map.upper_corner[axis] < -limit || map.upper_corner[axis] >= limit)
      return false;
  return window.rank() <= 3;
}

// A lane's sums are pairs of columns 8 apart. With B's rows in this order, they are `width` neighbours instead.
Array interleave_columns(const Array& b, int64_t width, Launcher& gpu) {
  if (width <= 2) return b;
  const int64_t planes = b.shape()[0];
  const int64_t columns = round_up(b.shape()[1], 4 * width);
  const int64_t depth = b.shape()[2];
  const auto make = [&] {
    const Layout padded = Layout::dense({planes, columns, round_up(depth, 16 / b.element_bytes())});
    return gpu.derived(b, b.type, padded).sliced(2, 0, depth);
  };
  Array whole = b;
  if (columns != b.shape()[1]) {
    whole = make();
    gpu.fill(whole, 0);
    gpu.copy(b, whole.sliced(1, 0, b.shape()[1]));
  }
  Array result = make();
  gpu.copy(whole.reshaped({planes, columns / (4 * width), 4, width / 2, 2, depth}).permuted({0, 1, 3, 2, 4, 5}),
           result.reshaped({planes, columns / (4 * width), width / 2, 4, 2, depth}));
  return result;
}

void launch_on_warpgroups(const Product& product, const TileConfig& tile, const Store& store, Grid grid,
                          Launcher& gpu) {
  const int64_t depth = tile.row_bytes / product.a.element_bytes();
  TensorMap a = product.window ? window_map(product, *product.window) : TensorMap{product.a};
  TensorMap b{tile.persistent ? interleave_columns(product.b, store.width, gpu) : product.b,
              {1, tile.columns / tile.sharers, depth}};
  a.box = product.window ? Ints{tile.rows, depth} : Ints{1, tile.rows, depth};
  a.swizzle = b.swizzle = tile.row_bytes;
  a.rounds_to_tf32 = b.rounds_to_tf32 = product.a.type == DType::f32;
  const bool constant = gpu.is_constant(product.b);
  const bool one_wave = !tile.persistent && tile.blocks <= 2L * gpu.target().multiprocessors;
  const auto step = [&](const Array& operand, int64_t in_group) {
    return narrow(product.window ? in_group : operand.shape()[0] > 1 ? 1 : 0);
  };
  const Argument feeding = struct_of("Feeding", {step(product.a, product.depth()), step(product.b, product.columns),
                                                 constant ? 1 : 0, constant && one_wave ? 1 : 0});
  grid.threads = tile.persistent ? 3 * 128 : 2 * tile.rows + 32;
  const std::string_view kernel = tile.persistent ? "persistent_product" : "warpgroup_product";
  const Function function{fmt::format("matrix/{}.cuh", kernel),
                          fmt::format("{}<{}, {}, {}, {}, {}, Mma>", kernel, tile.rows, tile.columns, grid.cluster[0],
                                      tile.row_bytes, device_name(product.a.type)),
                          define_wgmma("Mma", product.a.type, tile.columns) + store.definitions};
  gpu.run(grid, function, a, b, feeding, tiling_of(product, tile, tile.row_bytes), windows_of(product), store.argument);
}

}  // namespace

Array with_aligned_rows(const Array& array, DType type, Launcher& gpu) {
  const int64_t unit = 128 / bits_of(type);
  bool aligned = array.type == type && array.layout.offset % unit == 0 &&
                 (array.layout.strides.back() == 1 || array.shape().back() == 1);
  for (int64_t axis = 0; axis < array.rank() - 1; ++axis)
    aligned &= array.shape()[axis] == 1 || (array.layout.strides[axis] > 0 && array.layout.strides[axis] % unit == 0);
  if (aligned) return array;
  Shape padded = array.shape();
  padded.back() = round_up(padded.back(), unit);
  const Array whole = gpu.derived(array, type, Layout::dense(padded));
  const int64_t length = array.shape().back();
  // No kernel uses the padding, but a copy of 16 bytes that is told to stop short of it still counts as reading it.
  if (padded.back() > length) gpu.fill(whole.sliced(array.rank() - 1, length, padded.back() - length), 0);
  Array copy = whole.sliced(array.rank() - 1, 0, length);
  gpu.copy(array, copy);
  return copy;
}

Verdict tensor_cores_suit(TensorCores kind, const Problem& problem) {
  if (kind == TensorCores::warpgroup && problem.target().arch != 90) return no("it needs sm_90");
  if (kind == TensorCores::warpgroup && needs_float32_accuracy(problem)) return no("it cannot give float32's accuracy");
  const Tensor& a = problem.inputs()[0];
  const Tensor& b = problem.inputs()[1];
  if (a.size() == 0 || b.size() == 0 || a.size() + b.size() + problem.outputs()[0].size() < kFewestElements)
    return no("the product is tiny");
  const Shape& output = problem.outputs().shape(0);
  for (const Shape* shape : {&a.shape(), &b.shape(), &output})
    if (!shape->empty() && std::ranges::max(*shape) > kLargestSize / 8)
      return no("an axis is too long for 32-bit indices");
  return yes();
}

void launch_product(const Product& product, TensorCores kind, Launcher& gpu) {
  if (!copy_engine_can_feed(product)) kind = TensorCores::warp;
  const std::vector<TileConfig> candidates = rank_tiles(product, kind, needs_float32_accuracy(gpu), gpu.target());
  Strings names;
  for (const TileConfig& candidate : candidates) names.push_back(candidate.name());
  const std::string problem =
      fmt::format("{} {}{} batch={} rows={} columns={} depth={} taps={} out={} operands={} code={}",
                  kind == TensorCores::warp ? "warp" : "warpgroup", needs_float32_accuracy(gpu) ? "exact-" : "",
                  product.a.type, product.batch, product.rows, product.columns, product.depth(), product.taps(),
                  product.output.type, product.epilogue.operands.size(), product.epilogue.statements.size());
  const TileConfig& tile = candidates[gpu.choose(problem, names)];

  const bool interleaves =
      gpu.is_constant(product.b) && (!product.window || product.batch == 1 || product.columns % 32 == 0);
  const Store store = make_store(product.epilogue, product.output, product.order,
                                 narrow(std::gcd(product.columns, tile.persistent && !interleaves ? 2 : 8)));

  // Two blocks overlap each other's epilogues, but the widest tiles need all the registers for themselves.
  const bool roomy = !tile.persistent && tile.rows * tile.columns <= 128 * (kind == TensorCores::warp ? 64 : 128) &&
                     !needs_float32_accuracy(gpu);
  const Grid grid{
      .blocks = {tile.persistent ? std::min<int64_t>(tile.blocks, gpu.target().multiprocessors / 2 * 2) : tile.blocks,
                 1, 1},
      .shared_bytes = tile.shared_bytes(),
      .cluster = {tile.split * tile.sharers, 1, 1},
      .blocks_per_multiprocessor = roomy ? 2 : 1,
      .waits_itself = true};
  (kind == TensorCores::warp ? launch_on_warps : launch_on_warpgroups)(product, tile, store, grid, gpu);
  gpu.count_flops(2.0 * static_cast<double>(product.output.size()) *
                  static_cast<double>(product.depth() * product.taps()));
}

}  // namespace ortx::cuda
