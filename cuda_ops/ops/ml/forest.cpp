#include "registry/ops/ml/forest.h"

#include "cuda_ops/kernel.h"

namespace ortx::cuda {
namespace {

// A thread takes one sample through a run of trees. With few samples the runs are short, so that the GPU is still full.
struct GeneralForest {
  static constexpr DTypeSet kTypes{DType::f32, DType::f64};
  static constexpr int64_t kEnoughThreads = 1 << 19;
  static constexpr int64_t kMostRuns = 64;  // One thread gathers the runs of a score.

  static void launch(const Forest& op, Launcher& gpu) {
    const Array y = gpu.output(0);
    const Array roots = gpu.input(Forest::kRoots);
    const int64_t samples = y.shape()[0];
    const int64_t runs = std::clamp<int64_t>(std::min<int64_t>(kEnoughThreads / samples, roots.size()), 1, kMostRuns);
    const Array partial = gpu.scratch(DType::f64, Shape{runs, op.targets, samples});
    const auto named = [&](std::string_view step) {
      return Function{"ops/ml/forest.cuh", fmt::format("{}<{}>", step, static_cast<int>(op.aggregate))};
    };
    const Array branches = gpu.dense(gpu.input(Forest::kBranches));
    gpu.for_each(runs * samples, named("walk_trees"), gpu.input(Forest::kFeatures),
                 int64_t{gpu.inputs().shape(Forest::kFeatures)[1]}, roots, int64_t{roots.size()}, branches,
                 gpu.input(Forest::kThresholds), gpu.input(Forest::kLeafStarts), gpu.input(Forest::kTargets),
                 gpu.input(Forest::kWeights), strided(partial));
    gpu.for_each(y.size(), named("gather_runs"), strided(partial), y);
  }
};

}  // namespace

ORTX_CUDA_KERNEL(Forest, GeneralForest);

}  // namespace ortx::cuda
