#include "registry/ops/onnx/sorting.h"

#include <bit>

#include "cuda_ops/kernel.h"

namespace ortx::cuda {
namespace {

// A complex number sorts as the pair of its parts.
Array as_reals(const Array& x) {
  if (info(x.type).category != Category::complex) return x;
  Layout layout = Layout::dense({x.shape()[0], x.shape()[1], 2 * x.shape()[2]});
  layout.offset = 2 * x.layout.offset;
  return {x.buffer, x.type == DType::c64 ? DType::f32 : DType::f64, layout};
}

struct MergeSort {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;
  static constexpr int64_t kFirstRun = 32;  // Counting within so few items costs less than five launches.
  static constexpr int64_t kLongestRunOfBlock = 1024;

  // Returns their length.
  static int64_t sort_first_runs(const Array& keys, const Array& order, Launcher& gpu) {
    const int64_t length = keys.shape()[1];
    if (gpu.target().arch == 0 || keys.shape()[2] != 1 || length <= kFirstRun || order.size() > INT32_MAX) {
      gpu.for_each(order.size(), {"ops/sorting/sorting.cuh", "sort_short_runs"}, strided(keys), kFirstRun, order);
      return kFirstRun;
    }
    const int64_t run =
        std::min(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length))), kLongestRunOfBlock);
    const Grid grid{.blocks = {keys.shape()[0] * ceil_div(length, run), 1, 1},
                    .threads = static_cast<int>(run / 2),
                    .shared_bytes = run * int64_t{sizeof(uint64_t) + sizeof(int)}};
    gpu.run(grid, {"ops/sorting/block_sort.cuh", "sort_long_runs"}, keys, length, static_cast<int>(run), order);
    return run;
  }

  static void launch(const ArgSort& op, Launcher& gpu) {
    const Array x = as_reals(gpu.input(0));
    const int64_t rows = x.shape()[0];
    const int64_t length = x.shape()[1];
    const int64_t kept = op.kept.value_or(length);
    const Array keys = gpu.scratch(DType::u64, x.shape());
    gpu.for_each(x.size(), {"ops/sorting/sorting.cuh", "make_sort_key"}, x, op.descending, keys);

    Array order = gpu.scratch(DType::i64, Shape{rows, length});
    Array spare = gpu.scratch(DType::i64, order.shape());
    for (int64_t run = sort_first_runs(keys, order, gpu); run < length; run *= 2) {
      gpu.for_each(rows * ceil_div(length, run) * std::min(run, kept), {"ops/sorting/sorting.cuh", "merge_runs"},
                   strided(keys), run, kept, order, spare);
      std::swap(order, spare);
    }
    if (gpu.outputs().has(0)) gpu.copy(order.sliced(1, 0, kept), gpu.output(0));
    if (gpu.outputs().has(1))
      gpu.for_each(rows * kept, {"ops/sorting/sorting.cuh", "mark_new_items"}, strided(keys), kept, order,
                   gpu.output(1));
  }
};

int64_t class_count(const Problem& problem) { return element_count(problem.inputs().shape(ChooseBoxes::kOrder), 0, 2); }

// Marks the boxes whose scores pass, and returns the arguments of the kernel that thins them out.
std::vector<Argument> mark_candidates(const ChooseBoxes& op, Launcher& gpu) {
  const Array order = gpu.input(ChooseBoxes::kOrder);
  const Array chosen = gpu.output(0);
  gpu.for_each(order.size(), {"ops/sorting/suppression.cuh", "mark_candidates"}, gpu.input(ChooseBoxes::kScores), order,
               order.shape()[2], gpu.input(ChooseBoxes::kScoreThreshold), chosen);
  return {gpu.input(ChooseBoxes::kBoxes),
          op.centred,
          strided(order),
          gpu.input(ChooseBoxes::kLimit),
          gpu.input(ChooseBoxes::kOverlapThreshold),
          chosen};
}

struct ThreadPerClass {
  static constexpr DTypeSet kTypes{DType::f32};

  static void launch(const ChooseBoxes& op, Launcher& gpu) {
    gpu.record_for_each(class_count(gpu), {"ops/sorting/suppression.cuh", "suppress_in_thread"},
                        mark_candidates(op, gpu));
  }
};

struct BlockPerClass {
  static constexpr DTypeSet kTypes{DType::f32};

  static Verdict suits(const ChooseBoxes&, const Problem& problem) {
    if (problem.target().arch == 0) return no("it needs barriers");
    if (problem.inputs().shape(ChooseBoxes::kOrder)[2] <= 32) return no("there are too few boxes to share out");
    if (problem.inputs().shape(ChooseBoxes::kOrder)[2] > INT32_MAX) return no("its indices have 32 bits");
    return class_count(problem) <= INT32_MAX ? yes() : no("there are more classes than a grid has blocks");
  }
  static void launch(const ChooseBoxes& op, Launcher& gpu) {
    constexpr int kChunk = 128;
    constexpr int kThreads = 512;
    std::vector<Argument> arguments = mark_candidates(op, gpu);
    arguments.emplace_back(gpu.scratch(DType::i64, gpu.inputs().shape(ChooseBoxes::kOrder)));
    gpu.record({.blocks = {class_count(gpu), 1, 1}, .threads = kThreads},
               {"ops/sorting/block_suppression.cuh", fmt::format("suppress_in_block<{}, {}>", kChunk, kThreads)},
               std::move(arguments));
  }
};

}  // namespace

ORTX_CUDA_KERNEL(ArgSort, MergeSort);
ORTX_CUDA_KERNEL(ChooseBoxes, ThreadPerClass);
ORTX_CUDA_KERNEL(ChooseBoxes, BlockPerClass);

}  // namespace ortx::cuda
