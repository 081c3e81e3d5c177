#include "registry/ops/onnx/cumulative.h"

#include "registry/ops/helpers/wide_form.h"

namespace ortx {

Shapes Cumulative::shapes(const Inputs& inputs) {
  rows(inputs);  // Checks the axis.
  return {inputs.shape(0)};
}

void Cumulative::reference(const Inputs& inputs, Outputs& outputs) const {
  if (outputs[0].size() == 0) return;
  const Rows lanes = rows(inputs);
  with_wrapping_form(outputs[0].type(), [&]<class T>(T) {
    for (int64_t row = 0; row < lanes.count(); ++row) {
      T running = multiplies ? 1 : 0;
      for (int64_t step = 0; step < lanes.length; ++step) {
        const int64_t i = lanes.start(row) + (reverse ? lanes.length - 1 - step : step) * lanes.inner;
        const T next = multiplies ? running * inputs[0].at<T>(i) : running + inputs[0].at<T>(i);
        outputs[0].set(i, exclusive ? running : next);
        running = next;
      }
    }
  });
}

void CountNonZero::reference(const Inputs& inputs, Outputs& outputs) {
  const Tensor& x = inputs[0];
  const bool complex = info(x.type()).category == Category::complex;
  const Tensor parts =
      complex ? Tensor(x.type() == DType::c64 ? DType::f32 : DType::f64, {x.size(), 2}, x.storage()) : x;
  int64_t count = 0;
  for (int64_t i = 0; i < x.size(); ++i) {
    const bool zero = x.type() == DType::string ? x.strings()[i].empty()
                      : complex                 ? parts.at<double>(2 * i) == 0 && parts.at<double>(2 * i + 1) == 0
                                                : x.at<double>(i) == 0;
    if (!zero) ++count;
    outputs[0].set(i, count);
  }
}

void LocateNonZero::reference(const Inputs& inputs, Outputs& outputs) const {
  const int64_t total = outputs.shape(0)[1];
  Ints at(shape.size());
  for (int64_t i = 0, found = 0; found < total; ++i, next_index(at, shape)) {
    if (inputs[0].at<int64_t>(i) == found) continue;
    for (int64_t axis = 0; axis < rank_of(shape); ++axis) outputs[0].set(axis * total + found, at[axis]);
    ++found;
  }
}

ORTX_OP(Cumulative, "CumSum", {11, 14});
ORTX_OP(Cumulative, "CumProd", {26});

}  // namespace ortx
