#include "registry/ops/onnx/resize.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "cuda_ops/kernel.h"
#include "cuda_ops/ops/helpers/rows.h"

namespace ortx::cuda {
namespace {

constexpr int64_t kMostUnrolledTaps = 4;
constexpr int64_t kLargeOutput = 1 << 22;  // From here on, one more launch is a small part of the time.

// One launch: `rows` and `columns` are neighbours in memory. Without `rows`, only one axis changes.
struct ResizePass {
  const Resampling* rows;
  const Resampling* columns;
};

template <class T>
std::vector<T> by_tap(const std::vector<T>& by_output, int64_t taps) {
  std::vector<T> result;
  result.reserve(by_output.size());
  for (int64_t tap = 0; tap < taps; ++tap)
    for (int64_t i = tap; i < std::ssize(by_output); i += taps) result.push_back(by_output[i]);
  return result;
}

Argument axis_argument(Launcher& gpu, const Resampling& along, int64_t input, DType weight_type, bool small) {
  const Shape shape{along.taps, along.size()};
  const DType index_type = small ? DType::i32 : DType::i64;
  const Argument output = size_divisor(along.size(), small);
  Argument argument;
  argument.type = fmt::format("ResizeAxis<{}, {}, {}>", device_name(index_type), device_name(weight_type), output.type);
  argument.append(gpu.constant(Tensor::of(index_type, shape, by_tap(along.sources, along.taps))));
  argument.append(weight_type == DType::undefined
                      ? Array{}
                      : gpu.constant(Tensor::of(weight_type, shape, by_tap(along.weights, along.taps))));
  argument.append(input);
  argument.append(along.taps);
  argument.append(output);
  return argument;
}

// Those that shrink come first, which keeps every intermediate within the size of the input or the output.
std::vector<ResizePass> plan_passes(const std::vector<Resampling>& steps, const Shape& x, const Ints& order,
                                    int64_t output_size) {
  std::vector<ResizePass> passes;
  const Resampling* previous = nullptr;
  for (const int64_t axis : order) {
    const auto step = std::ranges::find(steps, axis, &Resampling::axis);
    if (step == steps.end()) {
      if (x[axis] > 1) previous = nullptr;
    } else if (previous && std::max(previous->taps, step->taps) <= kMostUnrolledTaps) {
      passes.back() = {std::exchange(previous, nullptr), &*step};
    } else {
      passes.push_back({nullptr, previous = &*step});
    }
  }
  const auto growth = [&](const Resampling* step) {
    return step ? static_cast<double>(step->size()) / static_cast<double>(x[step->axis]) : 1;
  };
  std::ranges::stable_partition(passes,
                                [&](const ResizePass& pass) { return growth(pass.rows) * growth(pass.columns) < 1; });
  // Along the innermost axis every tap is a load of its own, so it pays to do that before the rows multiply.
  const ResizePass last = passes.back();
  if (last.columns->axis == order.back() && last.columns->taps > 1 && growth(last.rows) >= 4 &&
      output_size >= kLargeOutput) {
    passes.back().rows = nullptr;
    passes.push_back({nullptr, last.rows});
  }
  return passes;
}

// y is in rows, of `inner` elements if that is more than 1.
void launch_pass(const Resize& op, Launcher& gpu, const ResizePass& pass, Array x, Array y, int64_t inner,
                 DType weight_type) {
  const Resampling unchanged{.sources = {0}, .weights = {1}};
  const Resampling& rows = pass.rows ? *pass.rows : unchanged;
  const Resampling& columns = *pass.columns;
  const int64_t longest =
      std::max<int64_t>({x.size(), y.size(), std::ssize(rows.sources), std::ssize(columns.sources)});
  const bool small = longest <= INT32_MAX;
  const int64_t widest = 16 / std::max(x.element_bytes(), y.element_bytes());
  const int64_t width = inner == 1 ? std::gcd(columns.size(), std::min<int64_t>(widest, 4)) : std::gcd(inner, widest);
  Array outside = gpu.constant(op.outside_value(y.type));
  if (weight_type == DType::undefined && x.type == y.type)
    for (Array* array : {&x, &y, &outside}) *array = array->as_bits();
  const auto unrolled = [](const Resampling& along) { return along.taps <= kMostUnrolledTaps ? along.taps : 0; };
  const std::string name = fmt::format("resize<{}, {}, {}, {}>", width, inner == 1, unrolled(rows), unrolled(columns));
  gpu.for_each(y.size() / width, {"ops/image/resize.cuh", name}, x, y,
               axis_argument(gpu, rows, pass.rows ? x.shape()[rows.axis] : Size(1), weight_type, small),
               axis_argument(gpu, columns, x.shape()[columns.axis], weight_type, small), size_divisor(inner, small),
               y.layout.strides[0], outside);
}

struct GeneralResize {
  static constexpr DTypeSet kTypes = kFloatTypes | kIntegerTypes | DTypeSet{DType::boolean, DType::c64, DType::c128};

  // That of x, unless its innermost axis is too odd for vectors and x is small enough to reorder for next to nothing.
  // A pooled image lies in every order, and is most likely about to meet the results of convolutions.
  static Ints working_order(const Array& x, const Problem& problem) {
    const int64_t output_size = problem.outputs()[0].size();
    const bool is_pooled = x.rank() > 2 && element_count(x.shape(), 2, x.rank()) == 1 && !problem.wants_row_major(0);
    const Ints order = is_pooled ? channels_last_order(x.rank()) : x.layout.order();
    const bool odd = x.shape()[order.back()] * x.element_bytes() % 8 != 0;
    return odd && output_size >= 8 * x.size() ? iota(x.rank()) : order;
  }

  static void launch(const Resize& op, Launcher& gpu) {
    const std::vector<Resampling> steps = op.resamplings(gpu.inputs());
    Array x = gpu.stored_input(0);
    if (steps.empty()) return gpu.set_output(0, x);
    const DType weight_type = op.mode == Resize::Mode::nearest          ? DType::undefined
                              : is_half(x.type) || x.type == DType::f32 ? DType::f32
                                                                        : DType::f64;
    const Ints order = working_order(x, gpu);
    x = gpu.convert(x, x.type, order);
    const std::vector<ResizePass> passes = plan_passes(steps, x.shape(), order, gpu.outputs()[0].size());
    for (const ResizePass& pass : passes) {
      Shape shape = x.shape();
      for (const Resampling* step : {pass.rows, pass.columns})
        if (step) shape[step->axis] = step->size();
      const Layout layout = Layout::dense(shape, order);
      const int64_t inner = layout.strides[pass.columns->axis];
      const Size length = inner > 1 ? Size(inner) : layout.size();
      const Array y = &pass == &passes.back() ? output_in_spaced_rows(order, length, gpu)
                                              : gpu.scratch(weight_type == DType::undefined ? x.type : weight_type,
                                                            Shape{layout.size() / length, length});
      launch_pass(op, gpu, pass, x, y, inner, weight_type);
      x = y.with(layout);
    }
  }
};

}  // namespace

ORTX_CUDA_KERNEL(Resize, GeneralResize);

}  // namespace ortx::cuda
