#include "cuda_ops/matrix/halo_conv.h"

#include <algorithm>

#include "cuda_ops/fields.h"
#include "cuda_ops/matrix/halo_conv_sizes.cuh"
#include "cuda_ops/matrix/wgmma.h"

namespace ortx::cuda {
namespace {

constexpr int kSide = 8;        // Of a tile, in pixels.
constexpr int kMostGroups = 4;  // Warpgroups to a block.
constexpr int64_t kMostTaps = 81;

// How a problem lies in shared memory.
struct Footprint {
  int k_bytes;
  int64_t panels;
  int64_t height;  // Of a tile with its halo.
  int64_t width;
  int64_t taps;

  explicit Footprint(const Gemm& gemm)
      : height((kSide - 1) * gemm.window->strides[0] + gemm.window->kernel[0]),
        width(kSide - 1 + gemm.window->kernel[1]),
        taps(gemm.taps()) {
    const int64_t pixel_bytes = gemm.k() * gemm.a.element_bytes();
    k_bytes = pixel_bytes <= 32 ? 32 : round_up(pixel_bytes, 64) % 128 != 0 ? 64 : 128;
    panels = ceil_div(pixel_bytes, k_bytes);
  }
  int64_t tile_bytes() const { return panels * round_up(height * width * k_bytes, 1024); }
  int64_t fixed_bytes(int tile_n) const { return 1024 + panels * taps * tile_n * k_bytes; }
  int groups(int tile_n, const Target& target) const {
    return static_cast<int>(std::min<int64_t>((target.shared_bytes - fixed_bytes(tile_n)) / tile_bytes(), kMostGroups));
  }
};

// How many filters a block takes, or 0 where an implicit GEMM is quicker.
int choose_tile_n(const Gemm& gemm, const Footprint& footprint, Size tiles, const Target& target) {
  // The last layer of a network that makes images has very few.
  const int narrow = gemm.n <= 8 ? 8 : gemm.n <= 16 ? 16 : 32;
  // With a block to each tile, all that follows the previous kernel is one load and a short chain of wgmmas.
  if (footprint.groups(narrow, target) >= 1 && tiles * gemm.batch * ceil_div(gemm.n, 32) <= target.multiprocessors)
    return narrow;

  // Otherwise the warpgroups must cover for each other, and tiles must not lie too far outside the image.
  const int tile_n = gemm.n <= 32 || (gemm.batch > 1 && gemm.n % 64 != 0) ? narrow : 64;
  return footprint.groups(tile_n, target) >= 2 && 5 * gemm.m >= 3 * kSide * kSide * tiles ? tile_n : 0;
}

}  // namespace

bool launch_halo_conv(const Gemm& gemm, Launcher& gpu) {
  if (!gemm.window || gemm.window->rank() != 2 || !gpu.is_constant(gemm.b)) return false;
  const Window& window = *gemm.window;
  if (window.taps() == 1 || window.taps() > kMostTaps || window.dilations != Ints{1, 1} || window.strides[0] > 2 ||
      window.strides[1] != 1)
    return false;
  const Footprint footprint(gemm);
  // Neither a block's filters nor its panels may reach into the next group.
  if (gemm.batch > 1 && (gemm.n % 32 != 0 || gemm.k() * gemm.a.element_bytes() % footprint.k_bytes != 0)) return false;
  const Size down = ceil_div(window.output[0], kSide);
  const Size across = ceil_div(window.output[1], kSide);
  const Size count = gemm.a.shape()[0] * down * across;
  const int tile_n = choose_tile_n(gemm, footprint, count, gpu.target());
  if (tile_n == 0) return false;

  using device::HaloTiles;
  Fields<HaloTiles> tiles;
  tiles.set(&HaloTiles::filters, gemm.batch * gemm.n);
  tiles.set(&HaloTiles::depth, gemm.k());
  tiles.set(&HaloTiles::filters_in_group, gemm.n);
  tiles.set(&HaloTiles::panels, footprint.panels);
  tiles.set(&HaloTiles::output_height, window.output[0]);
  tiles.set(&HaloTiles::output_width, window.output[1]);
  tiles.set(&HaloTiles::pad_top, window.pads_begin[0]);
  tiles.set(&HaloTiles::pad_left, window.pads_begin[1]);
  tiles.set(&HaloTiles::count, count);
  tiles.set(&HaloTiles::across, across);
  tiles.set(&HaloTiles::down, down);

  Array x = gemm.a;  // TMA sees the groups as one run of channels.
  x.layout.shape.back() *= gemm.batch;
  x.layout.shape.erase(x.layout.shape.begin() + 3);
  x.layout.strides.erase(x.layout.strides.begin() + 3);
  const int64_t channels = footprint.k_bytes / x.element_bytes();
  const bool tf32 = x.type == DType::f32;
  const TensorMap pixels{x, {1, footprint.height, footprint.width, channels}, footprint.k_bytes, tf32};
  const int run = device::halo_run(tile_n);
  const TensorMap weights{
      prepack_columns(gemm.b, run, gpu), {window.taps(), tile_n, channels}, footprint.k_bytes, tf32};
  const Store store = make_store(gemm.epilogue, gemm.output, gemm.order, static_cast<int>(common_divisor(gemm.n, run)));

  // Warpgroups without a tile need no memory, which leaves room for the next kernel to start.
  const int groups = footprint.groups(tile_n, gpu.target());
  const int64_t slices = gemm.batch * ceil_div(gemm.n, tile_n);
  const Size workers = smaller(count, std::max<int64_t>(gpu.target().multiprocessors / slices, 1));
  const Grid grid{.blocks = {slices, workers, 1},
                  .threads = 128 * groups,
                  .shared_bytes = footprint.fixed_bytes(tile_n) +
                                  smaller(ceil_div(count, workers), groups) * footprint.tile_bytes(),
                  .waits_itself = true};
  const std::string name = fmt::format("halo_conv<{}, {}, {}, {}, {}, {}, Mma>", window.kernel[0], window.kernel[1],
                                       window.strides[0], tile_n, footprint.k_bytes, device_name(x.type));
  gpu.run(grid, {"matrix/halo_conv.cuh", name, define_wgmma("Mma", x.type, gemm.b.type, tile_n) + store.definitions},
          pixels, weights, tiles, store.argument);
  return true;
}

}  // namespace ortx::cuda
