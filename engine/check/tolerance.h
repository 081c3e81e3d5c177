// How far a result may lie from its reference.
#pragma once

#include <limits>

#include "engine/plan/options.h"

namespace ortx {

// An element is in tolerance if |actual - expected| <= atol + rms_share * RMS(expected) + rtol * |expected|.
// It applies to floating-point and complex values; all others must be equal.
struct Tolerance {
  double rtol = 0;
  double atol = 0;
  double rms_share = 0;
  double relative_l2 = std::numeric_limits<double>::infinity();  // A bound on the tensor as a whole.
};

inline constexpr Tolerance kOnnxTestTolerance{.rtol = 1e-3, .atol = 1e-7};

// The rounding to expect of a computation whose coarsest arithmetic is in `type`.
Tolerance tolerance_of(DType type);
Tolerance tolerance_of(Precision precision);  // Nothing for Precision::model.

// The same for one kernel on its own inputs, where no error has had time to build up.
Tolerance step_tolerance(DType type);

// The largest relative error of rounding to a floating-point type, or 0 for any other type.
double unit_roundoff(DType type);
double step_roundoff(DType type);  // What all the roundings of one kernel may come to.

// Follows the coarsest type that the graph computes in, and the precision that it is lowered to.
Tolerance default_tolerance(const Graph& graph, Precision precision);

// Admits whatever either admits.
Tolerance looser(const Tolerance& a, const Tolerance& b);

// A number that the user gave replaces its default, and lifts the bound on the L2 error.
Tolerance overridden(Tolerance tolerance, std::optional<double> rtol, std::optional<double> atol);

}  // namespace ortx
