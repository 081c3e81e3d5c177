// How far a result may lie from its reference.
#pragma once

#include <functional>
#include <limits>

#include "engine/plan/options.h"

namespace ortx {

// How the elements of a tensor are sorted into kinds, each with a scale of its own.
enum class Kinds : uint8_t { none, by_size, by_size_and_axis };

// An element is in tolerance if |actual - expected| <= atol + rms_share * scale + rtol * |expected|, where the scale is
// the RMS of the expected values of its kind. It applies to floating-point and complex values; all others must be
// equal.
struct Tolerance {
  double rtol = 0;
  double atol = 0;
  double rms_share = 0;
  double relative_l2 = std::numeric_limits<double>::infinity();  // A bound on the tensor as a whole.
  // No scale is below this share of the tensor's RMS, or of 1 if that is less. Kernels for functions such as Erf bound
  // their absolute error, not their relative one.
  double least_scale = 0;
  Kinds kinds = Kinds::by_size_and_axis;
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

DType coarser(DType a, DType b);  // The one that rounds more.

// The type that arithmetic on `type` is judged as. It is undefined for integers, and float32 for the floats of 8 bits
// and fewer, which are codes that a wider type is rounded to.
DType arithmetic_of(DType type, Precision precision);

// For each value, the coarsest arithmetic of the nodes that feed it, or undefined if it is exact. `ran` tells which
// subgraphs count; by default all do.
using SubgraphFilter = std::function<bool(const Graph&)>;
std::vector<DType> coarsest_arithmetic(const Graph& graph, Precision precision, const SubgraphFilter& ran = nullptr);

// The same for each output, which counts as rounded to its own type too.
std::vector<DType> output_arithmetic(const Graph& graph, Precision precision, const SubgraphFilter& ran = nullptr);

// That of the graph's coarsest output.
Tolerance default_tolerance(const Graph& graph, Precision precision);

Tolerance with_kinds(Tolerance tolerance, Kinds kinds);

// Admits whatever either admits.
Tolerance looser(const Tolerance& a, const Tolerance& b);

// A number that the user gave replaces its default, and lifts the bound on the L2 error.
Tolerance overridden(Tolerance tolerance, std::optional<double> rtol, std::optional<double> atol);

}  // namespace ortx
