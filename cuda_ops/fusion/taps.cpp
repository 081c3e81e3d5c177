#include "cuda_ops/fusion/taps.h"

#include "cuda_ops/kernel.h"
#include "registry/ops/onnx/quantize.h"

namespace ortx::cuda {
namespace {

constexpr int64_t kMostRanges = 4096;  // Each block of the quantising kernel reads them all.
constexpr int kThreads = 512;
constexpr int kBatch = 4;  // Vectors that a thread has in flight.

void quantize_dynamically(const Array& source, Array ranges, size_t first_output, Launcher& gpu) {
  const Ints order = source.layout.order();
  const Array x = gpu.convert(source, source.type, order);
  const auto width = common_divisor(x.size(), 16 / x.element_bytes());
  const Size vectors = x.size() / width;
  const Grid grid{.blocks = {smaller(ceil_div(vectors, kThreads), 2 * gpu.target().multiprocessors), 1, 1},
                  .threads = kThreads,
                  .blocks_per_multiprocessor = 2};
  constexpr const char* kHeader = "fusion/dynamic_quantize.cuh";

  if (!ranges) {
    ranges = gpu.scratch(DType::f32, Shape{grid.blocks[0], 2});
    gpu.run(grid, {kHeader, fmt::format("find_ranges<{}, {}>", kThreads, width)}, x, vectors,
            struct_of("RangeTap", {ranges}));
  }
  const Array codes = gpu.scratch(DType::u8, Layout::dense(x.shape(), order));
  gpu.set_output(first_output, codes);
  gpu.run(grid, {kHeader, fmt::format("quantize_in_range<{}, {}, {}>", kThreads, width, kBatch)}, x, vectors, ranges,
          int32(ranges.shape()[0]), codes, gpu.output(first_output + 1), gpu.output(first_output + 2));
}

struct TwoStepDynamicQuantize {
  static constexpr DTypeSet kTypes{DType::f32};

  static Verdict claims(const DynamicQuantizeLinear& /*op*/, const Inputs& inputs, const Outputs& /*outputs*/,
                        const Target& /*target*/) {
    return inputs[0].size() > 0 ? yes() : no("the input is empty");
  }

  static void launch(const DynamicQuantizeLinear& /*op*/, Launcher& gpu) {
    quantize_dynamically(gpu.stored_input(0), {}, 0, gpu);
  }
};
ORTX_CUDA_KERNEL(DynamicQuantizeLinear, TwoStepDynamicQuantize);

}  // namespace

Argument no_tap() { return struct_of("NoTap", {0}); }

Argument take_range_tap(Size places, Launcher& gpu) {
  PendingQuantizer* pending = gpu.epilogue().quantizer;
  if (!pending || !pending->op.dynamic || places > kMostRanges) return no_tap();
  pending->ranges = gpu.scratch(DType::f32, Shape{places, 2});
  return struct_of("RangeTap", {pending->ranges});
}

Argument take_tap(const Array& y, Size places, Launcher& gpu) {
  PendingQuantizer* pending = gpu.epilogue().quantizer;
  if (!pending || pending->op.dynamic) return take_range_tap(places, gpu);
  const WithQuantizer& op = pending->op;
  pending->codes = gpu.scratch(op.codes, y.layout);
  return struct_of(fmt::format("CodeTap<{}, {}, {}>", device_name(op.codes), pending->keeps_values, op.zero_point != 0),
                   {0, op.factor, pending->codes, static_cast<float>(op.zero_point), 0});
}

void finish_quantizing(const PendingQuantizer& pending, const Array& values, Launcher& gpu) {
  const WithQuantizer& op = pending.op;
  gpu.set_output(WithQuantizer::kValues, values);
  if (op.dynamic) return quantize_dynamically(values, pending.ranges, WithQuantizer::kCodes, gpu);
  if (pending.codes) return gpu.set_output(WithQuantizer::kCodes, pending.codes);
  const Expression quantize{
      .operands = {values},
      .result = fmt::format("with_zero_point<{}>(__fmul_rn(widen(x0), c0), c1)", device_name(op.codes)),
      .scalars = {op.factor, static_cast<float>(op.zero_point)},
      .saturates = true};
  launch_expression(quantize, gpu.stored_output(WithQuantizer::kCodes, values.layout.order()), gpu);
}

}  // namespace ortx::cuda
