#include "engine/check/step_verdict.h"

#include <algorithm>
#include <map>

#include "engine/check/rounding_noise.h"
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

// Cancellation, or a threshold such as Floor's, magnifies rounding through no fault of the kernel's.
class Sensitivity {
 public:
  Sensitivity(const Operator& op, const Inputs& inputs, DType rounding, const Tensors& expected,
              const Tolerance& tolerance)
      : op_(op), inputs_(inputs), rounding_(rounding), expected_(expected), tolerance_(tolerance) {}

  StepVerdict judge(size_t output, const Tensor& actual) {
    const Value noise = difference(moved_by(1)[output], expected_[output]);
    const auto compare = [&](const Tensor& result) {
      return compare_values(result, expected_[output], tolerance_, noise);
    };
    const Comparison error = compare(actual);
    if (error.ok()) return {.comparison = error};

    // A value beside a threshold crosses it in only one direction. And the largest error may be one rare flip of a
    // coarse code, which only a wider move is sure to repeat. The error as a whole gets no such benefit.
    Comparison effect;
    for (const int roundings : {1, -1, kWideMove, -kWideMove}) {
      const Comparison one = compare(moved_by(roundings)[output]);
      effect.absolute.error = std::max(effect.absolute.error, one.absolute.error);
      effect.strain = std::max(effect.strain, one.strain);
      if (std::abs(roundings) == 1) {
        effect.relative_l2 = std::max(effect.relative_l2, one.relative_l2);
        effect.not_finite_on_one_side = std::max(effect.not_finite_on_one_side, one.not_finite_on_one_side);
      }
      if (is_explained_by(effect, error)) return {.finding = Finding::sensitive, .comparison = error};
    }
    return {.finding = Finding::wrong, .comparison = error};
  }

 private:
  static constexpr int kWideMove = 4;

  // The reference's results for inputs that are moved by so many rounding errors.
  const Tensors& moved_by(int roundings) {
    Tensors& results = moved_[roundings];
    if (!results.empty()) return results;
    const Tensors inputs = perturbed(op_, inputs_.all(), rounding_, 1, roundings);
    Types types;
    for (const Tensor& output : expected_) types.emplace_back(output.type());
    return results = run_reference(op_, inputs, types);
  }

  const Operator& op_;
  const Inputs& inputs_;
  DType rounding_;
  const Tensors& expected_;
  const Tolerance& tolerance_;
  std::map<int, Tensors> moved_;
};

}  // namespace

bool is_explained_by(const Comparison& effect, const Comparison& error) {
  return error.mismatch.empty() && error.not_finite_on_one_side <= effect.not_finite_on_one_side &&
         error.relative_l2 <= kSensitivityMargin * effect.relative_l2 &&
         error.absolute.error <= kSensitivityMargin * effect.absolute.error &&
         error.strain <= std::max(1.0, kSensitivityMargin * effect.strain);
}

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

  Sensitivity sensitivity(op, inputs, step.rounding, expected, tolerance);
  std::optional<StepVerdict> worst;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (step.outputs[i].type() == DType::undefined) continue;
    const StepVerdict one = sensitivity.judge(i, step.outputs[i]);
    if (!worst || one.finding > worst->finding) worst = one;
  }
  return *worst;
}

}  // namespace ortx
