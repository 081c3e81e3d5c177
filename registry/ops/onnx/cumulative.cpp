#include "registry/ops/onnx/cumulative.h"

#include <cmath>

#include "registry/ops/helpers/wide_form.h"

namespace ortx {
namespace {

double log_add_exp(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return a + b;
  return std::max(a, b) + std::log1p(a == b ? 1 : std::exp(-std::abs(a - b)));  // Equal infinities have no gap.
}

template <class T>
T advance(Cumulative::Operation operation, T running, T x) {
  if constexpr (std::floating_point<T>)
    if (operation == Cumulative::Operation::log_sum_exp) return log_add_exp(running, x);
  return operation == Cumulative::Operation::product ? running * x : running + x;
}

struct LogCumSumExp {
  static constexpr std::string_view kName = "LogCumSumExp";
  int64_t axis;

  static LogCumSumExp bind(Attributes& attributes, int) { return {attributes.get<int64_t>("axis", 0)}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  ValueIds decompose(Decomposer& graph) const {
    return {graph.add(make_op(Cumulative{Cumulative::Operation::log_sum_exp}), {graph.input(0), graph.ints({axis})})};
  }
};

}  // namespace

Shapes Cumulative::shapes(const Inputs& inputs) {
  rows(inputs);  // Checks the axis.
  return {inputs.shape(0)};
}

void Cumulative::reference(const Inputs& inputs, Outputs& outputs) const {
  if (outputs[0].size() == 0) return;
  const Rows lanes = rows(inputs);
  with_wrapping_form(outputs[0].type(), [&]<class T>(T) {
    for (int64_t row = 0; row < lanes.count(); ++row) {
      T running = operation == Operation::product ? 1 : 0;
      if (operation == Operation::log_sum_exp) running = -std::numeric_limits<T>::infinity();
      for (int64_t step = 0; step < lanes.length; ++step) {
        const int64_t i = lanes.start(row) + (reverse ? lanes.length - 1 - step : step) * lanes.inner;
        const T next = advance(operation, running, inputs[0].at<T>(i));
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
ORTX_OP(LogCumSumExp, "LogCumSumExp", {29});

}  // namespace ortx
