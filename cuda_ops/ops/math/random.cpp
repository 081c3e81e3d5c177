#include "registry/ops/onnx/random.h"

#include "cuda_ops/kernel.h"

namespace ortx::cuda {
namespace {

struct GeneralRandom {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;

  static void launch(const Random& op, Launcher& gpu) {
    const Array key = gpu.scratch(DType::u64, Shape{});
    const Array draws = gpu.state(Tensor(DType::u64, {}));
    gpu.for_each(1, {"ops/math/random.cuh", "next_random_key"}, op.seed, op.counters->plans++, draws, key);
    const Array y = gpu.output(0);
    gpu.for_each(y.size(), {"ops/math/random.cuh", "fill_random"}, key, op.normal, op.shift, op.scale, y);
  }
};

struct BisectDistribution {
  static constexpr DTypeSet kTypes{DType::f64};

  static void launch(const InvertDistribution&, Launcher& gpu) {
    const Array sums = gpu.input(0);
    const Array y = gpu.output(0);
    gpu.for_each(y.size(), {"ops/math/random.cuh", "invert_distribution"}, sums, sums.shape()[1], gpu.input(1),
                 y.shape()[1], y);
  }
};

}  // namespace

ORTX_CUDA_KERNEL(Random, GeneralRandom);
ORTX_CUDA_KERNEL(InvertDistribution, BisectDistribution);

}  // namespace ortx::cuda
