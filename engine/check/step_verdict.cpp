#include "engine/check/step_verdict.h"

#include <algorithm>
#include <random>

#include "engine/check/summary.h"
#include "engine/graph/reference.h"
#include "engine/values/small_float.h"

namespace ortx {
namespace {

// How many times the effect of rounded inputs a kernel's error may be.
constexpr double kSensitivityMargin = 3;

double largest_float32(const Tensors& tensors) {
  double largest = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.type() != DType::f32) continue;
    const Summary summary = summarize(tensor);
    largest = std::max({largest, summary.max, -summary.min});
  }
  return largest;
}

// Each element moves up or down by as much as the kernel's own rounding.
Inputs perturbed(const Operator& op, const Inputs& inputs, DType rounding) {
  std::minstd_rand coin;
  Tensors result = inputs.all();
  for (size_t i = 0; i < result.size(); ++i) {
    Tensor& tensor = result[i];
    if (!kFloatTypes.contains(tensor.type()) || std::ranges::count(op.traits().shape_inputs, i) > 0) continue;
    const double change = std::max(step_roundoff(rounding), 2 * unit_roundoff(tensor.type()));
    Doubles values = tensor.to<double>();
    for (double& value : values) value *= coin() > std::minstd_rand::max() / 2 ? 1 + change : 1 - change;
    tensor = Tensor::of(tensor.type(), tensor.shape(), values);
  }
  return result;
}

// Cancellation, or a threshold such as Floor's, magnifies rounding through no fault of the kernel's.
bool rounding_explains(const Operator& op, const Inputs& inputs, const Step& step, const Tensors& expected,
                       const Tolerance& tolerance) {
  Types types;
  for (const Tensor& output : expected) types.emplace_back(output.type());
  const Tensors moved = run_reference(op, perturbed(op, inputs, step.rounding), types);
  for (size_t i = 0; i < expected.size(); ++i) {
    if (step.outputs[i].type() == DType::undefined) continue;
    const Comparison error = compare_values(step.outputs[i], expected[i], tolerance);
    const Comparison effect = compare_values(moved[i], expected[i], tolerance);
    if (!error.ok() && (!error.mismatch.empty() || error.not_finite_on_one_side > effect.not_finite_on_one_side ||
                        error.relative_l2 > kSensitivityMargin * effect.relative_l2 ||
                        error.absolute.error > kSensitivityMargin * effect.absolute.error))
      return false;
  }
  return true;
}

}  // namespace

Comparison compare_outputs(const Tensors& actual, const Tensors& expected, const Tolerance& tolerance) {
  std::optional<Comparison> worst;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i].type() == DType::undefined) continue;
    Comparison comparison = compare_values(actual[i], expected[i], tolerance);
    if (!comparison.ok()) return comparison;
    if (!worst || comparison.relative_l2 > worst->relative_l2) worst = comparison;
  }
  return worst.value_or(Comparison{});
}

StepVerdict judge_step(const Operator& op, const Inputs& inputs, const Step& step, const Tensors& expected,
                       const Tolerance& tolerance) {
  StepVerdict verdict{.comparison = compare_outputs(step.outputs, expected, tolerance)};
  if (verdict.comparison.ok()) return verdict;
  if (step.rounding == DType::f16 && verdict.comparison.not_finite_on_one_side > 0) {
    verdict.largest = std::max(largest_float32(inputs.all()), largest_float32(expected));
    verdict.finding = Finding::overflow;
    if (verdict.largest > largest_finite(DType::f16)) return verdict;
  }
  verdict.finding = rounding_explains(op, inputs, step, expected, tolerance) ? Finding::sensitive : Finding::wrong;
  return verdict;
}

}  // namespace ortx
