#include "registry/ops/onnx/norm.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "registry/ops/helpers/map_rows.h"
#include "registry/ops/onnx/reduce.h"

namespace ortx {
namespace {

constexpr double kDefaultEpsilon = 1e-5F;

struct Moments {
  double mean = 0;
  double variance = 0;

  double inverse_deviation(double epsilon) const { return 1 / std::sqrt(variance + epsilon); }
};

Moments moments_of(std::span<const double> values, bool centred = true) {
  const auto count = static_cast<double>(values.size());
  const double mean = centred ? std::accumulate(values.begin(), values.end(), 0.0) / count : 0;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, squares / count};
}

// An optional input, broadcast to x and read a row at a time.
class RowParameter {
 public:
  RowParameter(const Inputs& inputs, size_t index, double fallback, int64_t axis)
      : values_(inputs.has(index) ? inputs[index].to<double>() : Doubles{fallback}),
        layout_(Layout::dense(inputs.has(index) ? inputs.shape(index) : Shape{}).broadcast(inputs.shape(0))),
        within_row_(element_count(layout_.shape, axis, layout_.rank())) {
    for (int64_t i = 0; i < std::ssize(within_row_); ++i) within_row_[i] = layout_.offset_of(i);
  }

  int64_t row_start(int64_t row) const { return layout_.offset_of(row * std::ssize(within_row_)); }
  double at(int64_t row_start, size_t i) const { return values_[row_start + within_row_[i]]; }

 private:
  Doubles values_;
  Layout layout_;
  Ints within_row_;
};

void require_channels(const Tensor& x) {
  if (x.rank() < 2) throw ModelError("expected batch and channel axes, but the input is {}", describe(x));
}

// Checks the inputs after x, which are called `names`.
void check_parameters(const Inputs& inputs, std::initializer_list<std::string_view> names, const Shape& expected) {
  size_t i = 0;
  for (const std::string_view name : names)
    if (inputs.shape(++i) != expected)
      throw ModelError("the {} is {}, but an input of {} needs {}", name, describe(inputs.shape(i)),
                       describe(inputs.shape(0)), describe(expected));
}

// Sums of halves, and epsilons, need at least float32.
DType working_type(DType type) { return is_half(type) ? DType::f32 : type; }

// x over its L1 or L2 norm along an axis, or 0 where that norm is 0.
struct LpNormalization {
  static constexpr std::string_view kName = "LpNormalization";
  int64_t axis;
  int64_t p;

  static LpNormalization bind(Attributes& attributes, int) {
    const auto p = attributes.get<int64_t>("p", 2);
    if (p != 1 && p != 2) throw ModelError("p is {}, but must be 1 or 2", p);
    return {attributes.get<int64_t>("axis", -1), p};
  }
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  ValueIds decompose(Decomposer& graph) const {
    const DType type = graph.type(graph.input(0));
    const DType wide = working_type(type);
    const ValueId x = graph.cast(graph.input(0), wide);
    const ValueId norm = graph.add(make_op(Reduce{p == 1 ? Reduction::l1 : Reduction::l2, {axis}}), {x});
    const ValueId zero = graph.scalar(wide, 0);
    return {
        graph.cast(graph.add("Where", {graph.add("Equal", {norm, zero}), zero, graph.add("Div", {x, norm})}), type)};
  }
};

struct MeanVarianceNormalization {
  static constexpr std::string_view kName = "MeanVarianceNormalization";
  static constexpr double kEpsilon = 1e-9;
  Ints axes;
  double epsilon;  // Added to the deviation.

  static MeanVarianceNormalization bind(Attributes& attributes, int version) {
    return {attributes.get<Ints>("axes", {0, 2, 3}),
            version >= 29 ? attributes.get<double>("epsilon", kEpsilon) : kEpsilon};
  }
  Types types(const Types& inputs) const { return {type_of(inputs, 0)}; }
  ValueIds decompose(Decomposer& graph) const {
    const DType type = graph.type(graph.input(0));
    const DType wide = working_type(type);
    const OpPtr mean = make_op(Reduce{Reduction::mean, axes});
    const ValueId x = graph.cast(graph.input(0), wide);
    const ValueId centred = graph.add("Sub", {x, graph.add(mean, {x})});
    const ValueId deviation = graph.add("Sqrt", {graph.add(mean, {graph.add("Mul", {centred, centred})})});
    return {graph.cast(graph.add("Div", {centred, graph.add("Add", {deviation, graph.scalar(wide, epsilon)})}), type)};
  }
};

}  // namespace

Normalize Normalize::bind(std::string_view name, Attributes& attributes, int) {
  const auto stash_number = attributes.get<int64_t>("stash_type", 1);  // Some exporters write 0 for the default.
  const DType stash_type = stash_number == 0 ? DType::f32 : dtype_from_onnx(stash_number);
  if (!kFloatTypes.contains(stash_type)) throw ModelError("stash_type is {}, but must be a float type", stash_type);
  return {attributes.get<int64_t>("axis", -1), attributes.get<double>("epsilon", kDefaultEpsilon),
          name == "LayerNormalization", stash_type};
}

Types Normalize::types(const Types& inputs) const {
  const Type x = type_of(inputs, 0);
  // SimplifiedLayerNormalization has no schema to check these.
  for (const Type& type : inputs)
    if (type != Type{} && (!type.is_tensor() || !kFloatTypes.contains(type.element)))
      throw ModelError("expected tensors of floats, but found {}", type);
  Type y = !centres && inputs.size() > 1 && inputs[1] != Type{} ? inputs[1] : x;
  if (result_type != DType::undefined) y = result_type;
  return centres ? Types{y, statistics_type, statistics_type} : Types{y, statistics_type};
}

Shapes Normalize::shapes(const Inputs& inputs) const {
  const Shape& x = inputs.shape(0);
  for (const size_t i : {1, 2})
    if (inputs.has(i) && !broadcasts_to(inputs.shape(i), x))
      throw ModelError("the {} is {}, which does not broadcast to the input's {}", i == 1 ? "scale" : "bias",
                       describe(inputs.shape(i)), describe(x));
  Shape statistics = x;
  std::fill(statistics.begin() + normalize_axis(axis, rank_of(x)), statistics.end(), 1);
  return {x, statistics, statistics};
}

void Normalize::reference(const Inputs& inputs, Outputs& outputs) const {
  const Tensor& x = inputs[0];
  const Rows rows = rows_from(x.shape(), axis);
  const auto record = [&](int64_t row, const Moments& moments) {
    if (centres && outputs.has(1)) outputs[1].set(row, moments.mean);
    const size_t index = inverse_deviation_output();
    if (outputs.has(index)) outputs[index].set(row, moments.inverse_deviation(epsilon));
  };
  if (x.size() == 0) {
    for (int64_t row = 0; row < rows.outer && (outputs.has(1) || outputs.has(2)); ++row) record(row, moments_of({}));
    return;
  }
  const RowParameter scale(inputs, 1, 1, normalize_axis(axis, x.rank()));
  const RowParameter bias(inputs, 2, 0, normalize_axis(axis, x.rank()));
  Tensor y = outputs.has(0) ? outputs[0] : Tensor(x.type(), x.shape());
  map_rows(x, rows, y, [&](int64_t row, auto in, auto out) {
    const Moments moments = moments_of(in, centres);
    const double factor = moments.inverse_deviation(epsilon);
    const int64_t scale_row = scale.row_start(row);
    const int64_t bias_row = bias.row_start(row);
    for (size_t i = 0; i < in.size(); ++i)
      out[i] = (in[i] - moments.mean) * factor * scale.at(scale_row, i) + bias.at(bias_row, i);
    record(row, moments);
  });
}

BatchNormalization BatchNormalization::bind(Attributes& attributes, int version) {
  if (version == 1) attributes.ignore("consumed_inputs");
  // Old exporters left is_test at 0 in models meant for inference, so the outputs decide, as they do from version 7.
  if (version < 7) attributes.ignore("is_test");
  const bool training = version >= 14 ? attributes.flag("training_mode") : attributes.output_count() > 1;
  if (!training && attributes.output_count() > 1)
    throw ModelError("there are {} outputs, but without training_mode only one is allowed", attributes.output_count());
  return {attributes.get<double>("epsilon", kDefaultEpsilon), attributes.get<double>("momentum", 0.9F), training,
          version >= 9 || attributes.flag("spatial", true)};
}

Types BatchNormalization::types(const Types& inputs) const {
  const Type statistics = type_of(inputs, 3);
  return {type_of(inputs, 0), statistics, statistics, statistics, statistics};
}

Shapes BatchNormalization::shapes(const Inputs& inputs) const {
  const Shape& x = inputs.shape(0);
  if (x.empty()) throw ModelError("expected a batch axis, but the input is a scalar");
  const Shape channels = x.size() == 1 ? Shape{1} : Shape(x.begin() + 1, spatial ? x.begin() + 2 : x.end());
  check_parameters(inputs, {"scale", "bias", "mean", "variance"}, channels);
  return {x, channels, channels, channels, channels};
}

void BatchNormalization::reference(const Inputs& inputs, Outputs& outputs) const {
  const Tensor& x = inputs[0];
  const int64_t channels = inputs[1].size();
  const int64_t batch = x.shape()[0];
  const int64_t plane = x.size() == 0 ? Size(0) : x.size() / batch / channels;
  std::vector<Moments> moments(channels);
  Doubles samples(training ? batch * plane : 0);
  for (int64_t c = 0; c < channels; ++c) {
    const Moments running{inputs[3].at<double>(c), inputs[4].at<double>(c)};
    for (int64_t n = 0; n < batch && !samples.empty(); ++n)
      x.read((n * channels + c) * plane, std::span(samples).subspan(n * plane, plane));
    const Moments& used = moments[c] = training ? moments_of(samples) : running;
    const auto blend = [&](double old, double fresh) { return old * momentum + fresh * (1 - momentum); };
    const Doubles results{blend(running.mean, used.mean), blend(running.variance, used.variance), used.mean,
                          used.variance};
    for (size_t i = 0; i < results.size(); ++i)
      if (outputs.has(i + 1)) outputs[i + 1].set(c, results[i]);
  }
  if (!outputs.has(0)) return;
  map_rows(x, {batch * channels, plane, 1}, outputs[0], [&](int64_t row, auto in, auto out) {
    const int64_t c = row % channels;
    const double factor = moments[c].inverse_deviation(epsilon) * inputs[1].at<double>(c);
    const auto bias = inputs[2].at<double>(c);
    for (size_t i = 0; i < in.size(); ++i) out[i] = (in[i] - moments[c].mean) * factor + bias;
  });
}

ValueIds BatchNormalization::decompose(Decomposer& graph) const {
  const Tensor& input = graph.inputs()[0];
  const Tensor& statistics = graph.inputs()[3];
  const DType wide = working_type(input.type());
  Shape aligned = statistics.shape();
  aligned.resize(input.rank() - 1, 1);
  const auto parameter = [&](size_t i) { return graph.reshape(graph.cast(graph.input(i), wide), aligned); };
  const auto factor_for = [&](ValueId variance) {
    return graph.add("Div",
                     {parameter(1), graph.add("Sqrt", {graph.add("Add", {variance, graph.scalar(wide, epsilon)})})});
  };
  const ValueId x = graph.cast(graph.input(0), wide);
  const auto affine = [&](ValueId source, ValueId factor, ValueId shift) {
    return graph.cast(graph.add("Add", {graph.add("Mul", {source, factor}), shift}), input.type());
  };
  if (!training) {
    const ValueId factor = factor_for(parameter(4));
    return {affine(x, factor, graph.add("Sub", {parameter(2), graph.add("Mul", {parameter(3), factor})}))};
  }
  Ints axes{0};
  for (int64_t axis = statistics.rank() + 1; axis < input.rank(); ++axis) axes.push_back(axis);
  const OpPtr average = make_op(Reduce{Reduction::mean, axes});
  const ValueId mean = graph.add(average, {x});
  const ValueId centred = graph.add("Sub", {x, mean});
  const ValueId variance = graph.add(average, {graph.add("Mul", {centred, centred})});
  const auto result = [&](ValueId value) {
    return graph.cast(graph.reshape(value, statistics.shape()), statistics.type());
  };
  const auto blend = [&](ValueId old, ValueId fresh) {
    return result(graph.add("Add", {graph.add("Mul", {old, graph.scalar(wide, momentum)}),
                                    graph.add("Mul", {fresh, graph.scalar(wide, 1 - momentum)})}));
  };
  return {affine(centred, factor_for(variance), parameter(2)), blend(parameter(3), mean), blend(parameter(4), variance),
          result(mean), result(variance)};
}

GroupNormalize GroupNormalize::bind(std::string_view name, Attributes& attributes, int version) {
  const auto epsilon = attributes.get<double>("epsilon", kDefaultEpsilon);
  if (name == "InstanceNormalization") {
    if (version == 1) attributes.ignore("consumed_inputs");
    return {.epsilon = epsilon};
  }
  if (version >= 21) attributes.ignore("stash_type");  // Statistics always have at least float32.
  const auto groups = attributes.require<int64_t>("num_groups");
  if (groups < 1) throw ModelError("num_groups is {}, but must be at least 1", groups);
  return {groups, epsilon, version < 21};
}

Shapes GroupNormalize::shapes(const Inputs& inputs) const {
  const Shape& x = inputs.shape(0);
  require_channels(inputs[0]);
  if (groups > 0 && x[1] % groups != 0) throw ModelError("{} channels do not divide into {} groups", x[1], groups);
  check_parameters(inputs, {"scale", "bias"}, {parameters_per_group ? Size(groups) : x[1]});
  return {x};
}

void GroupNormalize::reference(const Inputs& inputs, Outputs& outputs) const {
  const Tensor& x = inputs[0];
  if (x.size() == 0) return;
  const Doubles scale = inputs[1].to<double>();
  const Doubles bias = inputs[2].to<double>();
  const int64_t count = group_count(x.shape());
  const int64_t length = x.size() / x.shape()[0] / count;
  const int64_t shared = length * count / std::ssize(scale);  // The elements that one scale applies to.
  map_rows(x, {x.shape()[0] * count, length, 1}, outputs[0], [&](int64_t row, auto in, auto out) {
    const Moments moments = moments_of(in);
    const double factor = moments.inverse_deviation(epsilon);
    for (int64_t i = 0; i < length; ++i) {
      const int64_t parameter = (row % count * length + i) / shared;
      out[i] = (in[i] - moments.mean) * factor * scale[parameter] + bias[parameter];
    }
  });
}

ValueIds GroupNormalize::decompose(Decomposer& graph) const {
  const ValueId x = graph.input(0);
  if (graph.inputs()[0].size() == 0) return {x};
  const ValueIds parts = graph.add(make_op(GroupCoefficients{*this}), {x, graph.input(1), graph.input(2)}, 3);
  const ValueId centred = graph.add("Sub", {graph.cast(x, graph.type(parts[0])), parts[0]});
  return {graph.cast(graph.add("Add", {graph.add("Mul", {centred, parts[1]}), parts[2]}), graph.type(x))};
}

Types GroupCoefficients::types(const Types& inputs) const { return Types(3, working_type(type_of(inputs, 0).element)); }

Shapes GroupCoefficients::shapes(const Inputs& inputs) const {
  Shape shape = norm.shapes(inputs)[0];
  std::fill(shape.begin() + 2, shape.end(), 1);
  return Shapes(3, shape);
}

void GroupCoefficients::reference(const Inputs& inputs, Outputs& outputs) const {
  const Tensor& x = inputs[0];
  const int64_t channels = x.shape()[1];
  const int64_t rows = x.shape()[0] * norm.group_count(x.shape());
  const int64_t members = channels / norm.group_count(x.shape());
  map_rows(x, {rows, x.size() / rows, 1}, outputs[0], [&](int64_t row, auto in, auto centres) {
    const Moments moments = moments_of(in);
    const double centre = Tensor::scalar(outputs[0].type(), moments.mean).item<double>();
    std::ranges::fill(centres, centre);
    for (int64_t i = row * members; i < (row + 1) * members; ++i) {
      const int64_t parameter = i % channels / (norm.parameters_per_group ? members : 1);
      const double factor = moments.inverse_deviation(norm.epsilon) * inputs[1].at<double>(parameter);
      outputs[1].set(i, factor);
      outputs[2].set(i, inputs[2].at<double>(parameter) - (moments.mean - centre) * factor);
    }
  });
}

LocalResponseNorm LocalResponseNorm::bind(Attributes& attributes, int) {
  const auto size = attributes.require<int64_t>("size");
  if (size < 1) throw ModelError("size is {}, but must be at least 1", size);
  return {size, attributes.get<double>("alpha", 1e-4F), attributes.get<double>("beta", 0.75),
          attributes.get<double>("bias", 1)};
}

Shapes LocalResponseNorm::shapes(const Inputs& inputs) const {
  require_channels(inputs[0]);
  return {inputs.shape(0)};
}

void LocalResponseNorm::reference(const Inputs& inputs, Outputs& outputs) const {
  map_rows(inputs[0], rows_along(inputs.shape(0), 1), outputs[0], [&](int64_t, auto in, auto out) {
    const int64_t channels = std::ssize(in);
    for (int64_t c = 0; c < channels; ++c) {
      double squares = 0;
      for (int64_t i = std::max<int64_t>(c - (size - 1) / 2, 0); i < channels && i - c <= size / 2; ++i)
        squares += in[i] * in[i];
      out[c] = in[c] / std::pow(bias + alpha / static_cast<double>(size) * squares, beta);
    }
  });
}

ORTX_OP(Normalize, "LayerNormalization", {17});
ORTX_OP(Normalize, "RMSNormalization", {23});
ORTX_OP(Normalize, "SimplifiedLayerNormalization", {1});
ORTX_OP(BatchNormalization, "BatchNormalization", {1, 6, 7, 9, 14, 15});
ORTX_OP(GroupNormalize, "InstanceNormalization", {1, 6, 22});
ORTX_OP(GroupNormalize, "GroupNormalization", {18, 21});
ORTX_OP(LocalResponseNorm, "LRN", {1, 13});
ORTX_OP(LpNormalization, "LpNormalization", {1, 22});
ORTX_OP(MeanVarianceNormalization, "MeanVarianceNormalization", {9, 13, 29});

}  // namespace ortx
