#include "cuda_ops/matrix/zero_points.h"

#include <algorithm>

#include "cuda_ops/ops/reduce/reduce.h"
#include "registry/ops/internal/quantized.h"

namespace ortx::cuda {
namespace {

using enum QuantizedProduct::Input;

constexpr const char* kHeader = "matrix/zero_points.cuh";

std::string add_operand(Expression& epilogue, const Array& operand) {
  epilogue.operands.push_back(operand);
  return fmt::format("x{}", epilogue.operands.size() - 1);
}

// Takes `sums` times a zero point from the product's sums.
void subtract(Expression& epilogue, const Tensor& known, const Array& zero_point, const std::string& sums) {
  const bool is_scalar = known.on_host() && known.size() == 1;
  if (is_scalar) epilogue.scalars.emplace_back(static_cast<int>(known.item<int64_t>()));
  const std::string factor =
      is_scalar ? fmt::format("c{}", epilogue.scalars.size() - 1) : add_operand(epilogue, zero_point);
  epilogue.statements =
      fmt::format("sum = static_cast<int>(sum - static_cast<u32>({}) * {}); {}", factor, sums, epilogue.statements);
}

// The sums along an axis, which stays with size 1.
Array sum_codes(const Array& codes, int64_t axis, Launcher& gpu) {
  const Layout layout = Layout::dense(reduced_shape(codes.shape(), {axis}, true), codes.layout.order());
  const Array sums = gpu.scratch(DType::i32, layout);
  reduce(gpu, codes, {axis}, reducer_for({}, codes), sums,
         gpu.target().arch > 0 ? Passes::cooperative : Passes::portable);
  return sums;
}

// The same for the second operand less its zero point, in row-major order. It is a constant if they both are.
Array sum_weights(int64_t axis, Launcher& gpu) {
  const Array& weights = gpu.stored_input(kB);
  const Array& zero_point = gpu.stored_input(kBZero);
  Array starts = weights;
  starts.layout.shape[axis] = 1;
  const Array& source = zero_point && gpu.variability(zero_point) > gpu.variability(weights) ? zero_point : weights;
  const Array sums = gpu.derived(source, DType::i32, Layout::dense(starts.shape()));
  gpu.for_each(sums.size(), {kHeader, "sum_centred_codes"}, strided(starts), weights.shape()[axis],
               weights.layout.strides[axis], strided(zero_point ? zero_point.broadcast(starts.shape()) : zero_point),
               sums);
  return sums;
}

// Along one axis, the windows that lie wholly inside the image. If there is none, any one window stands for them.
struct InnerWindows {
  int64_t first;
  int64_t later;  // How many windows follow the last of them.

  InnerWindows(const Window& window, int64_t axis) {
    const Size last_window = window.output[axis] - 1;
    const Size overhang = window.position(axis, last_window, window.kernel[axis] - 1) + 1 - window.input[axis];
    first = smaller(ceil_div(larger(window.pads_begin[axis], 0), window.strides[axis]), last_window);
    later = smaller(ceil_div(larger(overhang, 0), window.strides[axis]), last_window - first);
  }
  int64_t places() const { return first + 1 + later; }
  Size window_at(int64_t place, Size windows) const {
    return place <= first ? Size(place) : windows - places() + place;
  }
};

// [places..., taps], true where the tap lies inside the image.
Tensor inner_taps(const Window& window, const std::vector<InnerWindows>& axes) {
  Shape shape;
  std::vector<std::vector<bool>> along;
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    shape.push_back(axes[axis].places());
    along.emplace_back();
    for (int64_t i = 0; i < axes[axis].places() * window.kernel[axis]; ++i) {
      const Size at = window.position(axis, axes[axis].window_at(i / window.kernel[axis], window.output[axis]),
                                      i % window.kernel[axis]);
      along.back().push_back(at >= 0 && at < window.input[axis]);
    }
  }
  shape.insert(shape.end(), window.kernel.begin(), window.kernel.end());

  Ints inside;
  Ints index(shape.size());
  do {
    const auto is_inside = [&](int64_t axis) -> bool {
      return along[axis][index[axis] * window.kernel[axis] + index[window.rank() + axis]];
    };
    inside.push_back(std::ranges::all_of(iota(window.rank()), is_inside) ? 1 : 0);
  } while (next_index(index, shape));
  return Tensor::of(DType::boolean, shape, inside);
}

// Padding stands for the zero point, and so adds nothing. The kernels pad with 0, which adds nothing either: the sum of
// the weights just has to leave out the same taps. That gives a table with an entry for each way to overlap the edges.
std::string add_weight_sums(Expression& epilogue, const Window& window, Launcher& gpu) {
  std::vector<InnerWindows> axes;
  Shape shape;
  for (int64_t axis = 0; axis < window.rank(); ++axis) shape.push_back(axes.emplace_back(window, axis).places());
  const Size filters = gpu.inputs().shape(kB)[0];
  shape.push_back(filters);

  const Array by_tap = sum_weights(1, gpu);
  const Array sums = gpu.derived(by_tap, DType::i32, Layout::dense(shape));
  gpu.for_each(sums.size(), {kHeader, "sum_inner_taps"}, by_tap, gpu.constant(inner_taps(window, axes)), filters,
               window.taps(), sums);
  if (sums.size() == filters) {
    Shape along_channels(window.rank() + 1, 1);
    along_channels[0] = filters;
    return add_operand(epilogue, sums.reshaped(along_channels));
  }

  Shape first_inner;
  Shape last_inner;
  std::vector<Argument> pixels{divisor(1)};
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    first_inner.push_back(axes[axis].first);
    last_inner.push_back(window.output[axis] - 1 - axes[axis].later);
    pixels.push_back(divisor(window.output[axis]));
  }
  const Shape strides(sums.layout.strides.begin(), sums.layout.strides.end() - 1);
  epilogue.edge_table = struct_of(fmt::format("EdgeTable<{}>", window.rank()),
                                  {sums, dims(first_inner), dims(last_inner), dims(strides), struct_of("", pixels)});
  return "edge";
}

// The sum of each window's codes, for each filter's group.
Array sum_windows(const Conv& op, const Window& window, Launcher& gpu) {
  const Ints order = channels_last_order(gpu.inputs()[kA].rank());
  const Array x = gpu.stored_input(kA).permuted(order);
  Shape grouped = x.shape();
  grouped.back() = op.group;
  grouped.push_back(x.shape().back() / op.group);
  const Array pixels = sum_codes(x.reshaped(grouped), x.rank(), gpu);
  grouped.pop_back();

  const Shape shape = window.output_shape(x.shape()[0], op.group == 1 ? Size(1) : gpu.inputs().shape(kB)[0]);
  const Array sums = gpu.scratch(DType::i32, Layout::dense(shape, order));
  gpu.for_each(sums.size(), {kHeader, "sum_windows"}, strided(pixels.reshaped(grouped)), dims(permute(shape, order)),
               dims(window.kernel), dims(window.strides), dims(window.dilations), dims(window.pads_begin), sums);
  return sums;
}

}  // namespace

Expression matmul_less_zero_points(Launcher& gpu) {
  Expression epilogue = gpu.epilogue();
  const Inputs& inputs = gpu.inputs();
  if (inputs.has(kAZero))
    subtract(epilogue, inputs[kAZero], gpu.stored_input(kAZero),
             add_operand(epilogue, sum_weights(inputs[kB].rank() - 2, gpu)));
  if (inputs.has(kBZero))
    subtract(epilogue, inputs[kBZero], gpu.stored_input(kBZero),
             add_operand(epilogue, sum_codes(gpu.stored_input(kA), inputs[kA].rank() - 1, gpu)));
  return epilogue;
}

Expression conv_less_zero_points(const Conv& op, Launcher& gpu) {
  Expression epilogue = gpu.epilogue();
  const Inputs& inputs = gpu.inputs();
  if (inputs[kA].size() == 0) return epilogue;
  const Window window = op.resolve(inputs.shape(kA), inputs.shape(kB));
  if (inputs.has(kAZero))
    subtract(epilogue, inputs[kAZero], gpu.stored_input(kAZero), add_weight_sums(epilogue, window, gpu));
  if (inputs.has(kBZero)) {
    Shape along_channels(window.rank() + 1, 1);
    along_channels[0] = inputs[kBZero].size();
    subtract(epilogue, inputs[kBZero], gpu.stored_input(kBZero).reshaped(along_channels),
             add_operand(epilogue, sum_windows(op, window, gpu)));
  }
  return epilogue;
}

}  // namespace ortx::cuda
