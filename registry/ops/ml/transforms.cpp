// The numeric transforms of features.
#include <cmath>

#include "registry/ops/helpers/operands.h"
#include "registry/ops/ml/scores.h"

namespace ortx {
namespace {

// An attribute with one value for all features, or one for each.
ValueId for_each_feature(Decomposer& graph, const Tensor& values, std::string_view name) {
  const Tensor& x = graph.inputs()[0];
  if (values.size() == 1) return graph.constant(values.reshaped({}));
  if (x.rank() == 0 || values.size() != x.shape().back())
    throw ModelError("{} is {}, but must have one entry, or one for each feature of {}", name, describe(values),
                     describe(x));
  return graph.constant(values);
}

struct Scaler {
  static constexpr std::string_view kName = "Scaler";
  Tensor offset;
  Tensor scale;

  static Scaler bind(Attributes& attributes, int) {
    return {float_list(attributes, "offset"), float_list(attributes, "scale")};
  }
  static Types types(const Types&) { return {DType::f32}; }
  ValueIds decompose(Decomposer& graph) const {
    ValueId y = graph.cast(graph.input(0), graph.type(graph.input(0)) == DType::f64 ? DType::f64 : DType::f32);
    if (offset.size() > 0) y = with_optional(graph, "Sub", y, for_each_feature(graph, offset, "offset"));
    if (scale.size() > 0) y = with_optional(graph, "Mul", y, for_each_feature(graph, scale, "scale"));
    return {graph.cast(y, DType::f32)};
  }
};

struct Normalizer {
  static constexpr std::string_view kName = "Normalizer";
  std::string_view reduction;

  static Normalizer bind(Attributes& attributes, int) {
    const auto norm = attributes.choice<int>("norm", {"MAX", "L1", "L2"});
    return {norm == 0 ? "ReduceMax" : norm == 1 ? "ReduceL1" : "ReduceL2"};
  }
  static Types types(const Types&) { return {DType::f32}; }
  ValueIds decompose(Decomposer& graph) const {
    const ValueId x = feature_rows(graph, DType::f32);
    const ValueId norm = graph.add(reduction, {x, graph.ints({1})});
    const ValueId y = graph.add("Where", {with_scalar(graph, "Equal", norm, 0), x, graph.add("Div", {x, norm})});
    return {graph.reshape(y, graph.inputs().shape(0))};
  }
};

struct Binarizer {
  static constexpr std::string_view kName = "Binarizer";
  double threshold;

  static Binarizer bind(Attributes& attributes, int) { return {attributes.get<double>("threshold", 0)}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  ValueIds decompose(Decomposer& graph) const {
    const DType type = graph.type(graph.input(0));
    const ValueId real = graph.cast(graph.input(0), is_float(type) ? type : DType::f64);
    return {graph.cast(with_scalar(graph, "Greater", real, threshold), type)};
  }
};

struct Imputer {
  static constexpr std::string_view kName = "Imputer";
  Tensor missing;
  Tensor replacements;

  static Imputer bind(Attributes& attributes, int) {
    const Imputer reals{Tensor::scalar(DType::f32, attributes.get<double>("replaced_value_float", 0)),
                        float_list(attributes, "imputed_value_floats")};
    const Imputer integers{Tensor::of(DType::i64, {}, Ints{attributes.get<int64_t>("replaced_value_int64", 0)}),
                           Tensor::ints(attributes.get<Ints>("imputed_value_int64s", {}))};
    if ((reals.replacements.size() == 0) == (integers.replacements.size() == 0))
      throw ModelError("it must have either imputed_value_floats or imputed_value_int64s");
    return reals.replacements.size() > 0 ? reals : integers;
  }
  Types types(const Types& inputs) const {
    if (is_float(type_of(inputs, 0).element) != is_float(missing.type()))
      throw ModelError("the input is {}, but the imputed values are {}", inputs[0], missing.type());
    return {inputs[0]};
  }
  ValueIds decompose(Decomposer& graph) const {
    const ValueId x = graph.input(0);
    const ValueId is_missing = std::isnan(missing.item<double>())
                                   ? graph.add("IsNaN", {x})
                                   : with_optional(graph, "Equal", x, graph.constant(missing));
    const ValueId values = for_each_feature(graph, replacements, "the list of imputed values");
    return {graph.add("Where", {is_missing, graph.cast(values, graph.type(x)), x})};
  }
};

// Joins the inputs' features. Each input is cut, or padded with zeros, to its given width.
struct FeatureVectorizer {
  static constexpr std::string_view kName = "FeatureVectorizer";
  Ints widths;

  static FeatureVectorizer bind(Attributes& attributes, int) {
    const auto widths = attributes.require<Ints>("inputdimensions");
    if (widths.size() != attributes.input_count())
      throw ModelError("inputdimensions has {} entries for {} inputs", widths.size(), attributes.input_count());
    for (const int64_t width : widths) require_at_least(0, width, "an entry of inputdimensions");
    return {widths};
  }
  static Types types(const Types&) { return {DType::f32}; }
  ValueIds decompose(Decomposer& graph) const {
    ValueIds parts;
    for (size_t i = 0; i < widths.size(); ++i) {
      const ValueId rows = graph.inputs()[i].rank() > 2 ? graph.cast(graph.add("Flatten", {graph.input(i)}), DType::f32)
                                                        : feature_rows(graph, DType::f32, i);
      const int64_t lacking = widths[i] - graph.shape(rows)[1];
      parts.push_back(lacking > 0 ? graph.add("Pad", {rows, graph.ints({0, 0, 0, lacking})})
                                  : graph.slice(rows, 1, 0, widths[i]));
    }
    return {graph.add("Concat", parts, {{"axis", 1}})};
  }
};

// Picks along the last axis. A vector becomes one sample.
struct ArrayFeatureExtractor {
  static constexpr std::string_view kName = "ArrayFeatureExtractor";

  static ArrayFeatureExtractor bind(Attributes&, int) { return {}; }
  static Types types(const Types& inputs) { return {type_of(inputs, 0)}; }
  static ValueIds decompose(Decomposer& graph) {
    const Tensor& x = graph.inputs()[0];
    const ValueId rows = x.rank() == 1 ? feature_rows(graph, x.type()) : graph.input(0);
    return {graph.add("Gather", {rows, graph.reshape(graph.input(1), {graph.inputs()[1].size()})}, {{"axis", -1}})};
  }
};

}  // namespace

ORTX_OP(Scaler, "Scaler", {1}, kMlDomain);
ORTX_OP(Normalizer, "Normalizer", {1}, kMlDomain);
ORTX_OP(Binarizer, "Binarizer", {1}, kMlDomain);
ORTX_OP(Imputer, "Imputer", {1}, kMlDomain);
ORTX_OP(FeatureVectorizer, "FeatureVectorizer", {1}, kMlDomain);
ORTX_OP(ArrayFeatureExtractor, "ArrayFeatureExtractor", {1}, kMlDomain);

}  // namespace ortx
