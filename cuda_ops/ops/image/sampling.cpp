#include "registry/ops/onnx/sampling.h"

#include "cuda_ops/kernel.h"

namespace ortx::cuda {
namespace {

struct GeneralGridSample {
  static constexpr DTypeSet kTypes = kFixedSizeTypes - kNarrowTypes;

  static void launch(const GridSample& op, Launcher& gpu) {
    const int taps = op.mode == GridSample::Mode::nearest ? 1 : op.mode == GridSample::Mode::linear ? 2 : 4;
    const Array y = gpu.output(0);
    gpu.for_each(y.size(), {"ops/image/sampling.cuh", fmt::format("grid_sample<{}>", taps)}, strided(gpu.input(0)),
                 gpu.input(1), element_count(y.shape(), 2, y.rank()), static_cast<int>(op.padding), op.align_corners,
                 op.in_pixels, y);
  }
};

struct GeneralRoiAlign {
  static constexpr DTypeSet kTypes = kFloatTypes;

  static void launch(const RoiAlign& op, Launcher& gpu) {
    const Array y = gpu.output(0);
    gpu.for_each(y.size(), {"ops/image/sampling.cuh", "roi_align"}, strided(gpu.input(0)), gpu.input(1), gpu.input(2),
                 dims(y.shape()), op.spatial_scale, op.sampling_ratio, RoiAlign::kMostSamples, op.half_pixel,
                 op.takes_max, gpu.fault(RoiAlign::kBadRegion), y);
  }
};

struct GeneralMaxRoiPool {
  static constexpr DTypeSet kTypes = kFloatTypes;

  static void launch(const MaxRoiPool& op, Launcher& gpu) {
    const Array y = gpu.output(0);
    gpu.for_each(y.size(), {"ops/image/sampling.cuh", "max_roi_pool"}, strided(gpu.input(0)), gpu.input(1),
                 dims(y.shape()), op.spatial_scale, gpu.fault(MaxRoiPool::kBadRegion), y);
  }
};

}  // namespace

ORTX_CUDA_KERNEL(GridSample, GeneralGridSample);
ORTX_CUDA_KERNEL(RoiAlign, GeneralRoiAlign);
ORTX_CUDA_KERNEL(MaxRoiPool, GeneralMaxRoiPool);

}  // namespace ortx::cuda
