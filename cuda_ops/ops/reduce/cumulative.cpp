#include "registry/ops/onnx/cumulative.h"

#include "cuda_ops/kernel.h"

namespace ortx::cuda {
namespace {

constexpr const char* kHeader = "ops/reduce/cumulative.cuh";

// Along the middle one of three axes, forwards. Each 32-fold length costs two more launches.
void scan(Launcher& gpu, const Array& x, const Array& y, Cumulative::Operation operation, bool exclusive) {
  const auto named = [&](std::string_view step) { return fmt::format("{}<{}>", step, static_cast<int>(operation)); };
  constexpr int64_t kChunk = 32;
  const Size chunk = x.shape()[1] <= 2 * kChunk ? x.shape()[1] : Size(kChunk);
  const Shape chunks{x.shape()[0], ceil_div(x.shape()[1], chunk), x.shape()[2]};
  Array starts;
  if (chunks[1] > 1) {
    starts = gpu.scratch(is_float(x.type) ? DType::f64 : DType::u64, chunks);
    gpu.for_each(starts.size(), {kHeader, named("total_chunks")}, strided(x), chunk, strided(starts));
    scan(gpu, starts, starts, operation, true);
  }
  gpu.for_each(element_count(chunks), {kHeader, named("scan_chunks")}, strided(x), chunk, exclusive, starts,
               strided(y));
}

struct ChunkedScan {
  static constexpr DTypeSet kTypes = kFloatTypes | kIntegerTypes;

  static void launch(const Cumulative& op, Launcher& gpu) {
    const RowSizes rows = Cumulative::rows(gpu.inputs());
    const auto in_scan_order = [&](const Array& array) {
      const Array lanes = array.reshaped({rows.outer, rows.length, rows.inner});
      return op.reverse ? lanes.sliced(1, rows.length - 1, rows.length, -1) : lanes;
    };
    scan(gpu, in_scan_order(gpu.input(0)), in_scan_order(gpu.output(0)), op.operation, op.exclusive);
  }
};

struct ScanNonZero {
  static constexpr DTypeSet kTypes = kFixedSizeTypes;

  static void launch(const CountNonZero&, Launcher& gpu) {
    const Array x = gpu.input(0);
    const Shape row{1, x.size(), 1};
    const Array marks = x.type == DType::boolean ? x.reshaped(row) : gpu.scratch(DType::boolean, row);
    if (x.type != DType::boolean) gpu.for_each(x.size(), {kHeader, "mark_non_zero"}, x, marks);
    scan(gpu, marks, gpu.output(0).reshaped(row), Cumulative::Operation::sum, false);
  }
};

struct BisectNonZero {
  static constexpr DTypeSet kTypes{DType::i64};

  static void launch(const LocateNonZero& op, Launcher& gpu) {
    const Array y = gpu.output(0);
    gpu.for_each(y.shape()[1], {kHeader, "locate_non_zero"}, gpu.input(0), dims(op.shape), y.shape()[1], y);
  }
};

}  // namespace

ORTX_CUDA_KERNEL(Cumulative, ChunkedScan);
ORTX_CUDA_KERNEL(CountNonZero, ScanNonZero);
ORTX_CUDA_KERNEL(LocateNonZero, BisectNonZero);

}  // namespace ortx::cuda
