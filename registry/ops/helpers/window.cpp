#include "registry/ops/helpers/window.h"

#include <algorithm>

namespace ortx {
namespace {

Ints bind_list(Attributes& attributes, std::string_view name, int64_t least) {
  Ints values = attributes.get<Ints>(name, {});
  if (std::ranges::any_of(values, [&](int64_t value) { return value < least; }))
    throw ModelError("{} is {}, but each entry must be at least {}", name, describe(values), least);
  return values;
}

Ints or_default(const Ints& values, std::string_view name, size_t count, int64_t fallback) {
  if (values.empty()) return Ints(count, fallback);
  if (values.size() != count)
    throw ModelError("{} is {}, but this input needs {} entries", name, describe(values), count);
  return values;
}

void pad_to_same(Window& window, int64_t axis, bool extra_at_end) {
  const Size size = window.input[axis];
  const Size last_start = larger(size - 1, 0) / window.strides[axis] * window.strides[axis];
  const Size total = larger(checked_add(last_start, window.extent(axis)) - size, 0);
  window.pads_begin[axis] = extra_at_end ? total / 2 : total - total / 2;
  window.pads_end[axis] = total - window.pads_begin[axis];
}

Size count_windows(const Window& window, int64_t axis, bool ceil_mode) {
  const int64_t stride = window.strides[axis];
  const Size input_end = checked_add(window.input[axis], window.pads_begin[axis]);
  const Size padded = checked_add(input_end, window.pads_end[axis]);
  checked_add(padded, stride);  // Bounds every position that a window can reach.
  const Size room = padded - window.extent(axis) + (ceil_mode ? stride - 1 : 0);
  if (room < 0 && window.input[axis] == 0) return 0;
  if (room < 0)
    throw ModelError("a window of size {} does not fit spatial axis {}, whose padded size is {}", window.extent(axis),
                     axis, padded);
  // ceil_mode adds no window that would start in the padding at the end.
  const Size last = room / stride;
  return ceil_mode && last * stride >= input_end ? last : last + 1;
}

}  // namespace

int64_t Window::extent(int64_t axis) const {
  return checked_add(checked_multiply(kernel[axis] - 1, dilations[axis]), 1);
}

Size Window::transposed_size(int64_t axis) const {
  const Size padded = checked_add(checked_multiply(input[axis] - 1, strides[axis]), extent(axis));
  return checked_add(padded, -checked_add(pads_begin[axis], pads_end[axis]));
}

Shape Window::output_shape(Size batch, Size channels) const {
  Shape shape = output;
  shape.insert(shape.begin(), {batch, channels});
  return shape;
}

Shape spatial_sizes(const Shape& shape) {
  if (shape.size() < 3) throw ModelError("expected at least one spatial axis, but the shape is {}", describe(shape));
  return {shape.begin() + 2, shape.end()};
}

Ints coordinates_of(int64_t i, const Shape& shape) {
  Ints index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; i /= shape[axis]) index[axis] = i % shape[axis];
  return index;
}

WindowAttributes WindowAttributes::bind(Attributes& attributes) {
  return {.auto_pad = attributes.choice<AutoPad>("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}),
          .kernel_shape = bind_list(attributes, "kernel_shape", 1),
          .pads = bind_list(attributes, "pads", 0),
          .strides = bind_list(attributes, "strides", 1),
          .dilations = bind_list(attributes, "dilations", 1)};
}

Window WindowAttributes::as_written(const Shape& x, const Ints& kernel) const {
  const Shape input = spatial_sizes(x);
  const size_t rank = input.size();
  if (kernel.size() != rank || element_count(kernel) == 0)
    throw ModelError("the input {} needs a kernel of {} positive sizes, but it is {}", describe(x), rank,
                     describe(kernel));
  if (!kernel_shape.empty() && kernel_shape != kernel)
    throw ModelError("kernel_shape is {}, but the weights have {}", describe(kernel_shape), describe(kernel));
  const Ints both = auto_pad == AutoPad::not_set ? or_default(pads, "pads", 2 * rank, 0) : Ints(2 * rank);
  const auto middle = both.begin() + std::ssize(input);
  return {.input = input,
          .kernel = kernel,
          .strides = or_default(strides, "strides", rank, 1),
          .dilations = or_default(dilations, "dilations", rank, 1),
          .pads_begin = {both.begin(), middle},
          .pads_end = {middle, both.end()}};
}

Window WindowAttributes::resolve(const Shape& x, const Ints& kernel) const {
  Window window = as_written(x, kernel);
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    if (pads_to_same()) pad_to_same(window, axis, auto_pad == AutoPad::same_upper);
    const Size count = count_windows(window, axis, ceil_mode && auto_pad == AutoPad::not_set);
    window.output.push_back(pads_to_same() && window.input[axis] == 0 ? Size(0) : count);
    if (pads_overhang && count > 0) {
      const Size overhang = window.position(axis, count - 1, window.kernel[axis] - 1) + 1 - window.input[axis];
      window.pads_end[axis] = larger(window.pads_end[axis], overhang);
    }
  }
  return window;
}

}  // namespace ortx
