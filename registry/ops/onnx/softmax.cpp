#include "registry/ops/onnx/softmax.h"

#include <algorithm>
#include <cmath>

#include "registry/ops/helpers/map_rows.h"

namespace ortx {
namespace {

// 1 at the first maximum of each row, and 0 elsewhere.
struct Hardmax {
  static constexpr std::string_view kName = "Hardmax";
  Softmax same_rows;

  static Hardmax bind(Attributes& attributes, int version) { return {Softmax::bind(kName, attributes, version)}; }
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  Shapes shapes(const Inputs& inputs) const { return same_rows.shapes(inputs); }
  ValueIds decompose(Decomposer& graph) const {
    const Tensor& x = graph.inputs()[0];
    if (x.size() == 0) return {graph.input(0)};
    const RowSizes rows = same_rows.rows(x.shape());
    const ValueId winners =
        graph.add("ArgMax", {graph.reshape(graph.input(0), {rows.outer, rows.length, rows.inner})}, {{"axis", 1}});
    const ValueId places = graph.reshape(graph.range(0, rows.length), {rows.length, 1});
    return {graph.reshape(graph.cast(graph.add("Equal", {winners, places}), x.type()), x.shape())};
  }
};

}  // namespace

Softmax Softmax::bind(std::string_view name, Attributes& attributes, int version) {
  const bool flattens = version < 13;
  return {attributes.get<int64_t>("axis", flattens ? 1 : -1), flattens, name == "LogSoftmax"};
}

Shapes Softmax::shapes(const Inputs& inputs) const {
  normalize_axis(axis, inputs[0].rank());
  return {inputs.shape(0)};
}

void Softmax::reference(const Inputs& inputs, Outputs& outputs) const {
  map_rows(inputs[0], rows(inputs.shape(0)), outputs[0], [&](int64_t, auto in, auto out) {
    const size_t top = std::ranges::max_element(in) - in.begin();
    const double peak = in[top];  // Subtracted so that exp cannot overflow.
    double rest = 0;              // Kept apart from the peak's 1, which would absorb it.
    for (size_t i = 0; i < in.size(); ++i) {
      out[i] = std::exp(in[i] - peak);
      rest += i == top ? out[i] - 1 : out[i];
    }
    const double sum = 1 + rest;
    const double log_sum = std::log1p(rest);
    for (size_t i = 0; i < in.size(); ++i) out[i] = logarithm ? in[i] - peak - log_sum : out[i] / sum;
  });
}

ORTX_OP(Softmax, "Softmax", {1, 11, 13});
ORTX_OP(Softmax, "LogSoftmax", {1, 11, 13});
ORTX_OP(Hardmax, "Hardmax", {1, 11, 13});

}  // namespace ortx
