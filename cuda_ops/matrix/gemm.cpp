#include "cuda_ops/matrix/gemm.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "cuda_ops/fields.h"
#include "cuda_ops/fusion/taps.h"
#include "cuda_ops/matrix/gemm_arguments.cuh"
#include "cuda_ops/matrix/operands.h"
#include "cuda_ops/matrix/simt.h"
#include "cuda_ops/matrix/tile_choice.h"
#include "cuda_ops/matrix/wgmma.h"

namespace ortx::cuda {
namespace {

// With fewer elements in all, a launch is all that a GEMM costs, and the general kernel needs no copies.
constexpr int64_t kFewestElements = 512;
// M, N and the count of k-tiles are 32-bit, with room for a tile past the edge.
constexpr int64_t kLargestSize = 1 << 30;
constexpr int64_t kFewestStreamedBytes = 8 << 20;

bool has_odd_rows(const Gemm& gemm) {
  return !gemm.paired && (gemm.n % 2 != 0 || gemm.output.vector_width(gemm.order.back()) == 1);
}

// One value for each row, such as a norm's mean, costs next to nothing.
size_t count_costly_operands(const Gemm& gemm) {
  return std::ranges::count_if(gemm.epilogue.operands, [&](const Array& operand) {
    return !gemm.offers_moments || operand.rank() < 2 || operand.shape().back() != 1;
  });
}

TileConfig choose_tile(const Gemm& gemm, TensorCores kind, Launcher& gpu) {
  const TileProblem fixed{.taps = gemm.taps(),
                          .element_bytes = gemm.a.element_bytes(),
                          .k_bytes = kind == TensorCores::warpgroup ? warpgroup_k_bytes(gemm) : 128,
                          .operands = count_costly_operands(gemm),
                          .special_functions = gemm.epilogue.special_functions,
                          .odd = has_odd_rows(gemm),
                          .paired = gemm.paired,
                          .kind = kind,
                          .exact = needs_float32_accuracy(gpu),
                          .simt = runs_on_cuda_cores(gpu)};
  // What --tune has stored is filed under these words, and scripts/fit_tile_model.py reads them.
  const std::string problem = fmt::format(
      "{} {}{} batch={{}} rows={{}} columns={{}} depth={{}} taps={} out={} operands={} code={} special={} k_bytes={}{}",
      kind == TensorCores::warp ? "warp" : "warpgroup", fixed.exact ? "exact-" : "", gemm.a.type, fixed.taps,
      gemm.output.type, fixed.operands, gemm.epilogue.statements.size(), fixed.special_functions, fixed.k_bytes,
      fixed.odd      ? " odd"
      : fixed.paired ? " paired"
                     : "");
  // Every tile's M is a multiple of 64, so shapes that round alike share the work of ranking.
  return gpu.choose(problem, {gemm.batch, round_up(gemm.m, 64), gemm.n, gemm.k()},
                    [fixed, target = gpu.target()](const Ints& sizes) {
                      TileProblem sized = fixed;
                      sized.batch = sizes[0];
                      sized.m = sizes[1];
                      sized.n = sizes[2];
                      sized.k = sizes[3];
                      return rank_tiles(sized, target);
                    });
}

bool m_goes_first(const Gemm& gemm) { return gemm.n * gemm.taps() > gemm.m; }

// Widely dilated windows spend much of their work on padding. Each part of a sum must still have a k-tile.
bool skips_padding(const Gemm& gemm, const TileConfig& tile) {
  constexpr int64_t kFewestLines = 4;
  if (!gemm.window || !tile.is_cooperative() || tile.stationary_k_tiles > 0) return false;
  const Window& window = *gemm.window;
  const Size k_tiles_in_line = tile.k_tiles(gemm.k() * gemm.a.element_bytes(), window.taps() / window.kernel[0]);
  return window.pads_begin[0] >= kFewestLines && k_tiles_in_line >= tile.split_k;
}

Argument tiling_of(const Gemm& gemm, const TileConfig& tile) {
  const int64_t piece_bytes =
      tile.kind == TensorCores::warp ? 16 : tile.k_bytes;  // The unit in which the kernel walks along K.
  const Size down = ceil_div(gemm.m, int64_t{tile.m} * tile.multicast);
  const Size across = ceil_div(gemm.n, tile.n);
  const bool goes_down = tile.stationary_k_tiles == 0 && m_goes_first(gemm);
  const Size k_tiles = tile.k_tiles(gemm.k() * gemm.a.element_bytes(), gemm.taps());
  const int parts = tile.stores_partial_sums() ? tile.split_k : 1;

  using device::Tiling;
  Fields<Tiling> tiling;
  tiling.set(&Tiling::m, gemm.m);
  tiling.set(&Tiling::n, gemm.n);
  tiling.set(&Tiling::k, gemm.k());
  tiling.set(&Tiling::k_tiles, k_tiles);
  tiling.set(&Tiling::parts, parts);
  tiling.set(&Tiling::skips_padding, skips_padding(gemm, tile) ? 1 : 0);
  if (gemm.window && parts == 1)
    tiling.set(&Tiling::batch_stride_n, gemm.n);
  else
    tiling.set(&Tiling::batch_stride_m, gemm.m);
  tiling.set(&Tiling::stages, tile.stages);
  tiling.set(&Tiling::b_is_stationary, tile.stationary_k_tiles > 0 ? 1 : 0);
  tiling.set(&Tiling::staging_offset, tile.staging_offset());
  tiling.set(&Tiling::barrier_offset, tile.barrier_offset());
  tiling.set(&Tiling::m_goes_first, goes_down ? 1 : 0);
  tiling.set(&Tiling::tiles, gemm.batch * parts * down * across);
  tiling.set(&Tiling::taps, gemm.taps());
  tiling.set(&Tiling::first_tiles, goes_down ? down : across);
  tiling.set(&Tiling::second_tiles, goes_down ? across : down);
  tiling.set(&Tiling::pieces_in_tap, ceil_div(gemm.k() * gemm.a.element_bytes(), piece_bytes));
  return tiling;
}

// The struct's layout depends on its rank, so this counts up to the rank of the GEMM's window.
template <int Rank = 0>
Argument windows_of(const Gemm& gemm) {
  const Window window = gemm.window.value_or(Window{});
  if constexpr (Rank < Gemm::kMostSpatialAxes)
    if (window.rank() > Rank) return windows_of<Rank + 1>(gemm);

  using Windows = device::Windows<Rank>;
  Fields<Windows> windows(fmt::format("Windows<{}>", Rank));
  for (int axis = 0; axis < Rank; ++axis) {
    windows.set(&Windows::input, axis, window.input[axis]);
    windows.set(&Windows::input_strides, axis, gemm.a.layout.strides[axis + 1]);
    windows.set(&Windows::strides, axis, window.strides[axis]);
    windows.set(&Windows::dilations, axis, window.dilations[axis]);
    windows.set(&Windows::pads, axis, window.pads_begin[axis]);
    windows.set(&Windows::output, axis, window.output[axis]);
    windows.set(&Windows::kernel, axis, window.kernel[axis]);
  }
  return windows;
}

Size stride_of(const Array& array, int64_t axis) {
  if (array.shape()[axis] == 1) return 0;
  return array.layout.strides[axis];
}

Argument strides_of(const Gemm& gemm) {
  using device::GemmStrides;
  Fields<GemmStrides> strides;
  if (gemm.window) {
    strides.set(&GemmStrides::a_batch, stride_of(gemm.a, gemm.a.rank() - 2));
    strides.set(&GemmStrides::a_row, stride_of(gemm.a, 0));
    strides.set(&GemmStrides::b_batch, gemm.n * stride_of(gemm.b, 1));
    strides.set(&GemmStrides::b_tap, stride_of(gemm.b, 0));
  } else {
    strides.set(&GemmStrides::a_batch, stride_of(gemm.a, 0));
    strides.set(&GemmStrides::a_row, stride_of(gemm.a, 1));
    strides.set(&GemmStrides::b_batch, stride_of(gemm.b, 0));
  }
  strides.set(&GemmStrides::b_row, stride_of(gemm.b, 1));
  return strides;
}

void launch_on_warps(const Gemm& gemm, const TileConfig& tile, const Store& store, Grid grid, Launcher& gpu) {
  grid.threads = 2 * tile.m;
  const std::string name = fmt::format("warp_gemm<{}, {}, {}, {}, {}>", tile.m, tile.n, tile.split_k, tile.stages,
                                       needs_float32_accuracy(gpu));
  const Function function =
      runs_on_cuda_cores(gpu) ? simt_gemm(tile, store) : Function{"matrix/warp_gemm.cuh", name, store.definitions};
  gpu.run(grid, function, gemm.a, gemm.b, strides_of(gemm), tiling_of(gemm, tile), windows_of(gemm), store.argument);
}

// The windows as TMA wants them: the range of their corners, beyond the image's own edges.
TensorMap window_map(const Gemm& gemm, const Window& window) {
  Layout layout = gemm.a.layout;
  layout.shape.pop_back();
  layout.strides.pop_back();
  layout.shape.back() *= gemm.k();
  layout.strides.back() = 1;
  TensorMap map{.array = gemm.a.with(layout), .window_strides = window.strides};
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    map.lower_corner.push_back(-window.pads_begin[axis]);
    map.upper_corner.push_back(window.position(axis, window.output[axis] - 1, 0) + 1 - window.input[axis]);
  }
  return map;
}

bool tma_can_feed(const Gemm& gemm) {
  if (!gemm.window) return true;
  const Window& window = *gemm.window;
  if (gemm.batch > 1 && gemm.k() * gemm.a.element_bytes() % 32 != 0) return false;
  const int64_t limit = window.rank() == 1 ? 32768 : window.rank() == 2 ? 128 : 16;  // 16 bits, shared by the axes.
  const TensorMap map = window_map(gemm, window);
  for (int64_t axis = 0; axis < window.rank(); ++axis)
    if (window.strides[axis] > 8 || window.extent(axis) > 2 * limit || map.lower_corner[axis] < -limit ||
        map.upper_corner[axis] < -limit || map.upper_corner[axis] >= limit)
      return false;
  return window.rank() <= 3;
}

// Whether TMA can bring B's rows in the order of prepack_columns, which spares the weights a second copy. That takes
// all five axes of a tensor map, and whole groups of rows.
bool tma_orders_columns(const Gemm& gemm, const TileConfig& tile, int64_t width) {
  return width > 2 && !gemm.window && gemm.b.shape()[0] == 1 && gemm.n % (4 * width) == 0 &&
         tile.n / tile.multicast % (4 * width) == 0;
}

TensorMap b_map(const Gemm& gemm, const TileConfig& tile, int64_t width, Launcher& gpu) {
  const int64_t tile_k = tile.k_bytes / gemm.a.element_bytes();
  const int64_t rows = tile.n / tile.multicast;
  if (!tma_orders_columns(gemm, tile, width)) return {prepack_columns(gemm.b, width, gpu), {1, rows, tile_k}};
  return {gemm.b.reshaped({gemm.n / (4 * width), 4, width / 2, 2, gemm.k()}).permuted({0, 2, 1, 3, 4}),
          {rows / (4 * width), width / 2, 4, 2, tile_k}};
}

Argument feed_of(const Gemm& gemm, const TileConfig& tile, int width, const Problem& problem) {
  using device::TmaFeed;
  Fields<TmaFeed> feed;
  if (gemm.window && !tile.stores_partial_sums()) {
    feed.set(&TmaFeed::a_batch_stride, gemm.k());
    feed.set(&TmaFeed::b_batch_stride, gemm.n);
  } else if (!gemm.window) {
    feed.set(&TmaFeed::a_batch_stride, gemm.a.shape()[0] > 1 ? 1 : 0);
    feed.set(&TmaFeed::b_batch_stride, gemm.b.shape()[0] > 1 ? 1 : 0);
  }
  if (tma_orders_columns(gemm, tile, width)) feed.set(&TmaFeed::b_group_shift, std::countr_zero(4U * width));

  if (problem.is_constant(gemm.b)) {
    const bool one_wave =
        !tile.persistent && tile.blocks(gemm.batch, gemm.m, gemm.n) <= 2L * problem.target().multiprocessors;
    feed.set(&TmaFeed::early_k_tiles, tile.stages);
    const Size bytes = gemm.b.size() * gemm.b.element_bytes();
    const bool is_large = bytes >= kFewestStreamedBytes && m_goes_first(gemm);
    const bool meets_writes = is_large && gemm.output.size() * gemm.output.element_bytes() > bytes;
    feed.set(&TmaFeed::prefetches_all_of_b, one_wave ? 1 : 0);
    feed.set(&TmaFeed::streams_b, is_large && !meets_writes ? 1 : 0);
    feed.set(&TmaFeed::b_meets_writes, meets_writes ? 1 : 0);
  }
  return feed;
}

void launch_on_warpgroups(const Gemm& gemm, const TileConfig& tile, const Store& store, Grid grid, Launcher& gpu) {
  const int64_t tile_k = tile.k_bytes / gemm.a.element_bytes();
  TensorMap a = gemm.window ? window_map(gemm, *gemm.window) : TensorMap{gemm.a};
  TensorMap b = b_map(gemm, tile, store.width, gpu);
  a.box = gemm.window ? Ints{tile.m, tile_k} : Ints{1, tile.m, tile_k};
  a.swizzle = b.swizzle = tile.k_bytes;
  a.rounds_to_tf32 = b.rounds_to_tf32 = gemm.a.type == DType::f32;

  grid.threads = tile.persistent ? (tile.m == 192 ? 4 : 3) * 128 : 2 * tile.m + 64;
  const std::string_view kernel = tile.warpgroup_kernel();
  const Function function{fmt::format("matrix/{}.cuh", kernel),
                          fmt::format("{}<{}, {}, {}, {}, {}, Mma>", kernel, tile.m, tile.n, grid.cluster[0],
                                      tile.k_bytes, device_name(gemm.a.type)),
                          define_wgmma("Mma", gemm.a.type, gemm.b.type, tile.n) + store.definitions};
  gpu.run(grid, function, a, b, feed_of(gemm, tile, store.width, gpu), tiling_of(gemm, tile), windows_of(gemm),
          gemm.norm, store.argument);
}

// In elements. A warpgroup stores from its registers, where only prepacking gives a lane more than pairs.
int widest_store(const Gemm& gemm, const TileConfig& tile, const Problem& problem) {
  constexpr size_t kMostWideOperands = 3;  // Beyond a scale, a bias and a residual, the registers run out.
  if (tile.kind == TensorCores::warp) return 8;
  const int own_sums = tile.n / 2 / (tile.persistent ? 1 : tile.split_k);  // Of each thread.
  const auto prepacks = [&](int64_t width) {
    return problem.is_constant(gemm.b) && tile.n % (4 * width) == 0 && own_sums % width == 0 &&
           (!gemm.window || gemm.batch == 1 || gemm.n % (4 * width) == 0);
  };
  if ((gemm.output.element_bytes() == 1 || gemm.paired) && gemm.epilogue.operands.size() <= kMostWideOperands &&
      !gemm.epilogue.edge_table && prepacks(16))
    return 16;
  // With more than 16 bytes to a lane, each store would fill only halves of sectors.
  const bool fits_eight = gemm.output.element_bytes() <= 2 || gemm.paired;
  return fits_eight && prepacks(8) ? 8 : prepacks(4) ? 4 : 2;
}

// For a norm that comes next: the moments of each row, in a part for each block that stores some of it.
std::optional<Argument> take_moments_tap(const Gemm& gemm, const TileConfig& tile, Launcher& gpu) {
  if (!gemm.offers_moments || tile.kind != TensorCores::warpgroup || gemm.batch != 1 || !is_half(gemm.output.type) ||
      has_odd_rows(gemm))
    return std::nullopt;
  const Array moments = gpu.output_moments(ceil_div(gemm.n, tile.n) * std::max(tile.split_k / 2, 1), gemm.m);
  return moments ? std::optional(struct_of("MomentsTap", {0, moments})) : std::nullopt;
}

void launch_tiles(const Gemm& gemm, const TileConfig& tile, Launcher& gpu) {
  const Size blocks = tile.blocks(gemm.batch, gemm.m, gemm.n);

  // Two blocks overlap each other's epilogues, but the widest tiles need all the registers for themselves.
  const bool roomy = !tile.persistent && tile.m * tile.n <= 128 * (tile.kind == TensorCores::warp ? 64 : 128) &&
                     !needs_float32_accuracy(gpu);
  const Grid grid{.blocks = {tile.persistent ? smaller(blocks, tile.most_blocks(gemm.n, gpu.target())) : blocks, 1, 1},
                  .shared_bytes = tile.shared_bytes(),
                  .cluster = {tile.cluster(), 1, 1},
                  .blocks_per_multiprocessor = roomy ? 2 : 1,
                  .waits_itself = true,
                  .wants_weights_in_l2 = !tile.persistent};

  Expression epilogue = gemm.epilogue;
  epilogue.tap = tile.stores_partial_sums() ? no_tap() : take_range_tap(grid.blocks[0] * tile.storing_warps(), gpu);
  if (const auto tap = take_moments_tap(gemm, tile, gpu)) epilogue.tap = tap;
  const auto widest = static_cast<int>(common_divisor(gemm.n, widest_store(gemm, tile, gpu)));
  const Store store = (gemm.paired ? make_paired_store : make_store)(epilogue, gemm.output, gemm.order, widest);
  (tile.kind == TensorCores::warp ? launch_on_warps : launch_on_warpgroups)(gemm, tile, store, grid, gpu);
  gpu.count_multiply_adds(gemm.batch * gemm.m * gemm.n, gemm.terms.value_or(gemm.k() * gemm.taps()));
}

// The second launch adds the parts in a fixed order, so results never vary.
void launch_in_parts(const Gemm& gemm, const TileConfig& tile, Launcher& gpu) {
  Gemm partial = gemm;
  partial.output = gpu.scratch(DType::f32, Shape{tile.split_k, gemm.m, gemm.n});
  partial.order = iota(3);
  partial.epilogue = Expression::accumulator();
  launch_tiles(partial, tile, gpu);

  std::vector<Array> parts;
  for (int part = 0; part < tile.split_k; ++part) {
    Layout like_output = Layout::dense(gemm.output.shape(), gemm.order);
    like_output.offset = part * gemm.m * gemm.n;
    parts.push_back(partial.output.with(like_output));
  }
  launch_expression(gemm.epilogue.applied_to(parts), gemm.output, gpu);
}

// No kernel uses it, but to compute-sanitizer a copy of 16 bytes that stops short of it still reads it. So it is filled
// where that costs a run nothing, and under test with values that would show in a result.
void fill_padding(const Array& padding, Launcher& gpu) {
  if (gpu.is_prepared(padding))
    gpu.fill(padding, 0);
  else if (gpu.is_under_test())
    gpu.fill(padding, is_float(padding.type) ? std::nan("") : 1);
}

}  // namespace

Array prepack_columns(const Array& b, int64_t width, Launcher& gpu) {
  if (width <= 2) return b;
  const Size planes = b.shape()[0];
  const Size n = round_up(b.shape()[1], 4 * width);
  const Size k = b.shape()[2];
  const auto make = [&] {
    const Layout padded = Layout::dense({planes, n, round_up(k, 16 / b.element_bytes())});
    return gpu.derived(b, b.type, padded).sliced(2, 0, k);
  };
  Array whole = b;
  if (n != b.shape()[1]) {
    whole = make();
    gpu.fill(whole, 0);
    gpu.copy(b, whole.sliced(1, 0, b.shape()[1]));
  }
  Array result = make();
  gpu.copy(whole.reshaped({planes, n / (4 * width), 4, width / 2, 2, k}).permuted({0, 1, 3, 2, 4, 5}),
           result.reshaped({planes, n / (4 * width), width / 2, 4, 2, k}));
  return result;
}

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
  const Size length = array.shape().back();
  if (padded.back() > length) fill_padding(whole.sliced(array.rank() - 1, length, padded.back() - length), gpu);
  Array copy = whole.sliced(array.rank() - 1, 0, length);
  gpu.copy(array, copy);
  return copy;
}

Verdict has_wgmma(const Problem& problem) {
  if (problem.target().arch != 90) return no("it needs sm_90");
  return needs_float32_accuracy(problem) ? no("it cannot give float32's accuracy") : yes();
}

Verdict tensor_cores_suit(TensorCores kind, const Problem& problem) {
  if (kind == TensorCores::warpgroup)
    if (Verdict verdict = has_wgmma(problem); !verdict) return verdict;
  const Tensor& a = problem.inputs()[0];
  const Tensor& b = problem.inputs()[1];
  if (a.size() == 0 || b.size() == 0 || a.size() + b.size() + problem.outputs()[0].size() < kFewestElements)
    return no("the GEMM is tiny");
  const Shape& output = problem.outputs().shape(0);
  for (const Shape* shape : {&a.shape(), &b.shape(), &output})
    if (std::ranges::any_of(*shape, [](Size size) { return size > kLargestSize / 8; }))
      return no("an axis is too long for 32-bit indices");
  return yes();
}

void launch_gemm(const Gemm& gemm, TensorCores kind, Launcher& gpu) {
  if (!tma_can_feed(gemm)) kind = TensorCores::warp;
  const TileConfig tile = choose_tile(gemm, kind, gpu);
  if (tile.stores_partial_sums())
    launch_in_parts(gemm, tile, gpu);
  else
    launch_tiles(gemm, tile, gpu);
}

}  // namespace ortx::cuda
