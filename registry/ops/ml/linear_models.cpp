// Linear models, and support vector machines, which are linear in a kernel's values.
#include "registry/ops/ml/linear_models.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "registry/ops/helpers/operands.h"
#include "registry/ops/ml/scores.h"

namespace ortx {
namespace {

Tensor as_rows(const Tensor& values, int64_t rows, std::string_view name) {
  return values.reshaped({rows, divide_evenly(values.size(), rows, fmt::format("the length of {}", name))});
}

Tensor of_length(const Tensor& values, int64_t length, std::string_view name) {
  if (values.size() != length)
    throw ModelError("{} has {} entries, but must have {}", name, int64_t{values.size()}, length);
  return values;
}

// The product of each sample with each of `rows`, plus `offsets` unless that is empty.
ValueId products(Decomposer& graph, ValueId x, const Tensor& rows, const Tensor& offsets = {DType::f32, {0}}) {
  if (graph.shape(x)[1] != rows.shape()[1])
    throw ModelError("the model takes {} features, but the input has {}", int64_t{rows.shape()[1]},
                     int64_t{graph.shape(x)[1]});
  const ValueId y = with_optional(graph, "MatMul", x, graph.transpose(graph.constant(rows), {1, 0}));
  return offsets.size() == 0 ? y : with_optional(graph, "Add", y, graph.constant(offsets));
}

struct LinearRegressor {
  static constexpr std::string_view kName = "LinearRegressor";
  Tensor coefficients;
  Tensor intercepts;
  PostTransform transform;

  static LinearRegressor bind(Attributes& attributes, int) {
    const int64_t targets = require_at_least(1, attributes.get<int64_t>("targets", 1), "targets");
    const Tensor intercepts = float_list(attributes, "intercepts");
    return {as_rows(float_list(attributes, "coefficients"), targets, "coefficients"),
            intercepts.size() == 0 ? intercepts : of_length(intercepts, targets, "intercepts"),
            bind_post_transform(attributes)};
  }
  static Types types(const Types&) { return {DType::f32}; }
  ValueIds decompose(Decomposer& graph) const {
    return {
        post_transformed(graph, transform, products(graph, feature_rows(graph, DType::f32), coefficients, intercepts))};
  }
};

// Two classes may have one row of coefficients, for the second.
struct LinearClassifier {
  static constexpr std::string_view kName = "LinearClassifier";
  Tensor coefficients;
  Tensor intercepts;
  Tensor labels;
  PostTransform transform;

  static LinearClassifier bind(Attributes& attributes, int) {
    attributes.ignore("multi_class");  // Only says how it was trained.
    const Tensor labels = integers_or_strings(attributes, "classlabels_ints", "classlabels_strings");
    const Tensor intercepts = float_list(attributes, "intercepts");
    const int64_t rows = labels.size() == 2 && intercepts.size() == 1 ? 1 : int64_t{labels.size()};
    return {as_rows(float_list(attributes, "coefficients"), rows, "coefficients"),
            intercepts.size() == 0 ? intercepts : of_length(intercepts, rows, "intercepts"), labels,
            bind_post_transform(attributes)};
  }
  Types types(const Types&) const { return {labels.type(), DType::f32}; }
  ValueIds decompose(Decomposer& graph) const {
    const ValueId scores = products(graph, feature_rows(graph, DType::f32), coefficients, intercepts);
    if (coefficients.shape()[0] == labels.size())
      return {best_label(graph, labels, scores), post_transformed(graph, transform, scores)};
    return {binary_label(graph, labels, scores, 0),
            both_classes(graph, transform, scores, transform != PostTransform::logistic)};
  }
};

struct SupportVectors {
  enum class Kernel : uint8_t { linear, polynomial, radial, sigmoid };
  Tensor vectors;  // [count, features], or empty if the model is linear in the features themselves.
  Kernel kernel;
  double gamma;
  double offset;
  double degree;

  static SupportVectors bind(Attributes& attributes, int64_t count) {
    Doubles parameters = attributes.get<Doubles>("kernel_params", {});
    parameters.resize(3);
    const Tensor values = float_list(attributes, "support_vectors");
    return {.vectors = count > 0 ? as_rows(values, count, "support_vectors") : Tensor(DType::f32, {0, 0}),
            .kernel = attributes.choice<Kernel>("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}),
            .gamma = parameters[0],
            .offset = parameters[1],
            .degree = parameters[2]};
  }
  bool empty() const { return vectors.shape()[0] == 0; }

  // The kernel of each sample with each vector. In float64, since a distance is a small difference of large products.
  ValueId similarities(Decomposer& graph) const {
    const ValueId x = feature_rows(graph, DType::f64);
    if (empty()) return x;
    const ValueId dots = products(graph, x, vectors);
    if (kernel == Kernel::linear) return dots;
    if (kernel == Kernel::radial) {
      const auto squares = [&](ValueId rows) {
        return graph.add("ReduceSumSquare", {graph.cast(rows, DType::f64), graph.ints({1})});
      };
      const ValueId lengths = graph.add("Add", {squares(x), graph.transpose(squares(graph.constant(vectors)), {1, 0})});
      return graph.add(
          "Exp", {with_scalar(graph, "Mul", graph.add("Sub", {with_scalar(graph, "Mul", dots, 2), lengths}), gamma)});
    }
    const ValueId shifted = with_scalar(graph, "Add", with_scalar(graph, "Mul", dots, gamma), offset);
    return kernel == Kernel::sigmoid ? graph.add("Tanh", {shifted}) : with_scalar(graph, "Pow", shifted, degree);
  }
};

struct SvmRegressor {
  static constexpr std::string_view kName = "SVMRegressor";
  SupportVectors support;
  Tensor coefficients;
  Tensor intercept;
  bool one_class;
  PostTransform transform;

  static SvmRegressor bind(Attributes& attributes, int) {
    const int64_t count = require_at_least(0, attributes.get<int64_t>("n_supports", 0), "n_supports");
    const Tensor coefficients = float_list(attributes, "coefficients");
    return {.support = SupportVectors::bind(attributes, count),
            .coefficients =
                as_rows(count > 0 ? of_length(coefficients, count, "coefficients") : coefficients, 1, "coefficients"),
            .intercept = of_length(float_list(attributes, "rho"), 1, "rho"),
            .one_class = attributes.flag("one_class"),
            .transform = bind_post_transform(attributes)};
  }
  static Types types(const Types&) { return {DType::f32}; }
  ValueIds decompose(Decomposer& graph) const {
    const ValueId y = graph.cast(products(graph, support.similarities(graph), coefficients, intercept), DType::f32);
    if (!one_class) return {post_transformed(graph, transform, y)};
    return {graph.add(
        "Where", {with_scalar(graph, "Greater", y, 0), graph.scalar(DType::f32, 1), graph.scalar(DType::f32, -1)})};
  }
};

// With support vectors, each pair of classes has a duel, which the first wins if its score is positive.
struct SvmClassifier {
  static constexpr std::string_view kName = "SVMClassifier";
  static constexpr double kLeastProbability = 1e-7;
  SupportVectors support;
  Tensor coefficients;  // A row for each duel, or with no support vectors for each class.
  Tensor intercepts;
  Tensor slopes;  // With the next, Platt's sigmoid from each duel's score to a probability. Both may be empty.
  Tensor shifts;
  Tensor labels;
  PostTransform transform;

  // The file has, for each support vector, a coefficient against each class but its own.
  static Tensor by_duel(const Tensor& given, const Ints& counts) {
    const int64_t classes = std::ssize(counts);
    Ints starts{0};
    for (const int64_t count : counts) starts.push_back(starts.back() + count);
    const int64_t vectors = starts.back();
    of_length(given, (classes - 1) * vectors, "coefficients");
    Tensor rows(DType::f32, {classes * (classes - 1) / 2, vectors});
    for (int64_t i = 0, duel = 0; i < classes; ++i)
      for (int64_t j = i + 1; j < classes; ++j, ++duel) {
        copy_elements(given, (j - 1) * vectors + starts[i], rows, duel * vectors + starts[i], counts[i]);
        copy_elements(given, i * vectors + starts[j], rows, duel * vectors + starts[j], counts[j]);
      }
    return rows;
  }

  static SvmClassifier bind(Attributes& attributes, int) {
    const auto counts = attributes.get<Ints>("vectors_per_class", {});
    int64_t vectors = 0;
    for (const int64_t count : counts) vectors = checked_add(vectors, require_at_least(0, count, "a count of vectors"));
    SvmClassifier op{.support = SupportVectors::bind(attributes, vectors),
                     .coefficients = float_list(attributes, "coefficients"),
                     .intercepts = float_list(attributes, "rho"),
                     .slopes = float_list(attributes, "prob_a"),
                     .shifts = float_list(attributes, "prob_b"),
                     .labels = integers_or_strings(attributes, "classlabels_ints", "classlabels_strings"),
                     .transform = bind_post_transform(attributes)};
    const int64_t classes = op.labels.size();
    if (vectors == 0) {
      op.coefficients = as_rows(op.coefficients, classes, "coefficients");
      require_at_least(1, op.intercepts.size(), "the length of rho");
      op.intercepts = op.intercepts.row(0);
      return op;
    }
    const int64_t duels = require_at_least(2, classes, "the number of classes") * (classes - 1) / 2;
    of_length(Tensor::ints(counts), classes, "vectors_per_class");
    of_length(op.intercepts, duels, "rho");
    of_length(op.shifts, op.slopes.size(), "prob_b");
    if (op.slopes.size() > 0) of_length(op.slopes, duels, "prob_a");
    op.coefficients = by_duel(op.coefficients, counts);
    return op;
  }
  Types types(const Types&) const { return {labels.type(), DType::f32}; }

  // [samples, classes, classes] of how far one class beats another, from how far the first of each duel wins.
  ValueId table_of(Decomposer& graph, ValueId wins) const {
    const int64_t classes = labels.size();
    const int64_t duels = intercepts.size();
    Tensor places(DType::i64, {classes, classes});
    for (int64_t i = 0, duel = 0; i < classes; ++i)
      for (int64_t j = i + 1; j < classes; ++j, ++duel) {
        places.set(i * classes + j, 1 + duel);
        places.set(j * classes + i, 1 + duels + duel);
      }
    const ValueId losses = graph.add("Sub", {graph.scalar(graph.type(wins), 1), wins});
    const ValueId all =
        graph.add("Pad", {graph.add("Concat", {wins, losses}, {{"axis", 1}}), graph.ints({0, 1, 0, 0})});
    return graph.add("Gather", {all, graph.constant(places)}, {{"axis", 1}});
  }
  ValueId probabilities(Decomposer& graph, ValueId scores) const {
    const ValueId scaled = with_optional(graph, "Mul", scores, graph.constant(slopes));
    const ValueId wins =
        graph.add("Sigmoid", {graph.add("Neg", {with_optional(graph, "Add", scaled, graph.constant(shifts))})});
    const ValueId bounded = graph.add(
        "Clip", {wins, graph.scalar(DType::f64, kLeastProbability), graph.scalar(DType::f64, 1 - kLeastProbability)});
    return graph.cast(graph.add(make_op(PairwiseCoupling{}), {table_of(graph, bounded)}), DType::f32);
  }
  ValueIds decompose(Decomposer& graph) const {
    const ValueId exact = products(graph, support.similarities(graph), coefficients, intercepts);
    const ValueId scores = graph.cast(exact, DType::f32);
    if (support.empty()) return {best_label(graph, labels, scores), post_transformed(graph, transform, scores)};
    const ValueId wins = table_of(graph, graph.cast(with_scalar(graph, "Greater", exact, 0), DType::i32));
    const ValueId label = best_label(graph, labels, graph.add("ReduceSum", {wins, graph.ints({2})}, {{"keepdims", 0}}));
    if (slopes.size() > 0) return {label, post_transformed(graph, transform, probabilities(graph, exact))};
    return {label, labels.size() == 2 ? both_classes(graph, transform, scores, false)
                                      : post_transformed(graph, transform, scores)};
  }
};

}  // namespace

// Minimises p Q p over the probabilities p, one coordinate at a time.
void PairwiseCoupling::reference(const Inputs& inputs, Outputs& outputs) {
  const int64_t classes = inputs.shape(0)[1];
  Doubles beats(classes * classes);
  for (int64_t sample = 0; sample < inputs.shape(0)[0]; ++sample) {
    inputs[0].read<double>(sample * classes * classes, beats);
    Doubles q(classes * classes);
    for (int64_t i = 0; i < classes; ++i)
      for (int64_t j = 0; j < classes; ++j) {
        q[i * classes + j] -= beats[j * classes + i] * beats[i * classes + j];
        q[i * classes + i] += beats[j * classes + i] * beats[j * classes + i];
      }

    Doubles p(classes, 1 / static_cast<double>(classes));
    const auto gaps = [&] {
      Doubles result(classes);
      for (int64_t i = 0; i < classes; ++i) result[i] = std::inner_product(p.begin(), p.end(), &q[i * classes], 0.0);
      const double energy = std::inner_product(p.begin(), p.end(), result.begin(), 0.0);
      for (double& gap : result) gap = energy - gap;
      return result;
    };
    const auto is_small = [&](double gap) { return std::abs(gap) < kTolerance / static_cast<double>(classes); };
    for (int round = 0; round < kMostRounds && !std::ranges::all_of(gaps(), is_small); ++round)
      for (int64_t i = 0; i < classes; ++i) {
        const double step = gaps()[i] / q[i * classes + i];
        p[i] += step;
        for (double& probability : p) probability /= 1 + step;
      }
    outputs[0].write<double>(sample * classes, p);
  }
}

ORTX_OP(LinearRegressor, "LinearRegressor", {1}, kMlDomain);
ORTX_OP(LinearClassifier, "LinearClassifier", {1}, kMlDomain);
ORTX_OP(SvmRegressor, "SVMRegressor", {1}, kMlDomain);
ORTX_OP(SvmClassifier, "SVMClassifier", {1}, kMlDomain);

}  // namespace ortx
