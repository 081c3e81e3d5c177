// Whether one kernel is right, given the inputs that it really had.
#pragma once

#include "engine/check/compare.h"
#include "engine/plan/device.h"

namespace ortx {

// From the least to the most serious.
enum class Finding : uint8_t {
  right,
  sensitive,  // Out of tolerance, but no further than rounding its inputs moves the reference.
  unchecked,  // It draws random numbers, or its inputs hold an earlier overflow.
  overflow,   // A float32 value does not fit in the 16 bits that it was lowered to.
  wrong,
};

struct StepVerdict {
  Finding finding = Finding::right;
  Comparison comparison;  // Of its first bad output, or else of the least accurate.
  double largest = 0;     // For an overflow: the largest magnitude that it reads or should give.
};

// `expected` are the reference's results for `inputs`.
StepVerdict judge_step(const Operator& op, const Inputs& inputs, const Step& step, const Tensors& expected,
                       const Tolerance& tolerance);

// Whether an error is at most a few times the `effect` that moving its operands has on the reference.
bool is_explained_by(const Comparison& effect, const Comparison& error);

// The comparison of the first bad output, or else of the least accurate. Omitted outputs are skipped.
Comparison compare_outputs(const Tensors& actual, const Tensors& expected, const Tolerance& tolerance);

}  // namespace ortx
