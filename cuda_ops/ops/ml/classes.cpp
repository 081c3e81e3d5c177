#include "cuda_ops/kernel.h"
#include "registry/ops/ml/encoders.h"
#include "registry/ops/ml/linear_models.h"

namespace ortx::cuda {
namespace {

constexpr const char* kHeader = "ops/ml/classes.cuh";

struct BisectKeys {
  static constexpr DTypeSet kTypes = kFloatTypes | kIntegerTypes;

  static void launch(const FindKeys&, Launcher& gpu) {
    const Array keys = gpu.input(1);
    const Array y = gpu.output(0);
    gpu.for_each(y.size(), {kHeader, "find_key"}, gpu.input(0), keys, int64_t{keys.size()}, y);
  }
};

struct GeneralPairwiseCoupling {
  static constexpr DTypeSet kTypes{DType::f64};

  static void launch(const PairwiseCoupling&, Launcher& gpu) {
    const Array y = gpu.output(0);
    gpu.for_each(y.shape()[0], {kHeader, "couple_pairs"}, strided(gpu.input(0)), PairwiseCoupling::kMostRounds,
                 PairwiseCoupling::kTolerance, gpu.scratch(DType::f64, y.shape()), y);
  }
};

}  // namespace

ORTX_CUDA_KERNEL(FindKeys, BisectKeys);
ORTX_CUDA_KERNEL(PairwiseCoupling, GeneralPairwiseCoupling);

}  // namespace ortx::cuda
