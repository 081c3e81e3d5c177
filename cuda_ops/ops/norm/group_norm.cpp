// Group and instance norms of channels-last images in 16 bits.
#include <algorithm>
#include <bit>
#include <numeric>

#include "cuda_ops/kernel.h"
#include "registry/ops/onnx/norm.h"

namespace ortx::cuda {
namespace {

struct ClusterGroupCoefficients {
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};
  static constexpr int kPriority = 1;
  static constexpr int kThreads = 512;
  static constexpr int64_t kMostMembers = 64;               // A thread merges them one by one.
  static constexpr int64_t kMostElementsInBlock = 1 << 17;  // Unless the blocks fill the GPU.

  // [images, lines, pixels, channels], if the channels lie side by side in whole vectors. Lines may have gaps between
  // them, as in a cropped image.
  static Array as_lines(const Array& x) {
    const Shape& shape = x.shape();
    const auto layout = x.layout.permuted(channels_last_order(x.rank()))
                            .reshaped({shape[0], element_count(shape, 2, x.rank() - 1), shape.back(), shape[1]});
    return layout && x.with(*layout).vector_width(3) == 8 ? x.with(*layout) : Array{};
  }
  // Whole groups and whole vectors, and if that allows it, whole pairs of sectors.
  static int64_t slice_width(int64_t channels, int64_t members) {
    return std::min(std::lcm(members, std::lcm(members, 32) <= 128 ? 32 : 8), channels);
  }

  static Verdict suits(const GroupCoefficients& op, const Problem& problem) {
    const Array& x = problem.stored_input(0);
    const Target& target = problem.target();
    if (target.arch < 90 || target.largest_cluster < 2) return no("it needs clusters");
    if (!is_half(x.type) || x.rank() < 3 || !as_lines(x)) return no("the image is not channels-last in 16 bits");
    const int64_t channels = x.shape()[1];
    const int64_t members = channels / op.norm.group_count(x.shape());
    if (members > kMostMembers || x.size() > (1 << 30) || x.shape()[0] > UINT16_MAX || channels > UINT16_MAX)
      return no("the groups or the image are too large");
    const Size blocks = x.shape()[0] * ceil_div(channels, slice_width(channels, members)) * target.largest_cluster;
    if (blocks < target.multiprocessors && x.size() > blocks * kMostElementsInBlock)
      return no("its clusters would be too few for so large an image");
    return yes();
  }

  static void launch(const GroupCoefficients& op, Launcher& gpu) {
    const Array x = as_lines(gpu.stored_input(0));
    const Size pixels = x.shape()[1] * x.shape()[2];
    const int64_t channels = x.shape()[3];
    const int64_t members = channels / op.norm.group_count(gpu.inputs().shape(0));
    const int64_t width = slice_width(channels, members);
    const int64_t slices = ceil_div(channels, width);
    auto parts = static_cast<int>(std::bit_floor(static_cast<unsigned>(gpu.target().largest_cluster)));
    while (parts > 1 && (x.shape()[0] * slices * parts > 2L * gpu.target().multiprocessors ||
                         pixels * width < 8L * kThreads * parts))
      parts /= 2;

    const int64_t floats = 4 + 2 * width * parts + kThreads / (width / 8) * (2 * width + 4);
    const Grid grid{.blocks = {parts, slices, x.shape()[0]},
                    .threads = kThreads,
                    .shared_bytes = floats * int64_t{sizeof(float)},
                    .cluster = {parts, 1, 1},
                    .blocks_per_multiprocessor = 2,
                    .waits_itself = true};
    const Array scale = gpu.input(1);
    gpu.run(grid, {"ops/norm/group_norm.cuh", fmt::format("cluster_group_coefficients<{}>", kThreads)}, strided(x),
            divisor(x.shape()[2]), divisor(width / 8), divisor(members), int32(ceil_div(pixels, parts)), scale,
            gpu.input(2), divisor(channels / scale.size()), static_cast<float>(op.norm.epsilon), gpu.output(0),
            gpu.output(1), gpu.output(2));
  }
};
ORTX_CUDA_KERNEL(GroupCoefficients, ClusterGroupCoefficients);

}  // namespace
}  // namespace ortx::cuda
