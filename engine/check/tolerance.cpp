#include "engine/check/tolerance.h"

#include <algorithm>

namespace ortx {
namespace {

// docs/accuracy.md has the measurements behind these.
constexpr Tolerance kExact{.relative_l2 = 0};
constexpr Tolerance kDouble{.rtol = 1e-7, .rms_share = 1e-8, .relative_l2 = 1e-7};
constexpr Tolerance kSingle{.rtol = 1e-3, .rms_share = 2e-4, .relative_l2 = 1e-3};
constexpr Tolerance kTenBits{.rtol = 2e-2, .rms_share = 5e-2, .relative_l2 = 2e-2};
constexpr Tolerance kSevenBits{.rtol = 1e-1, .rms_share = 4e-1, .relative_l2 = 1.5e-1};

Tolerance tolerance_of(const Graph& graph) {
  Tolerance tolerance = kExact;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) tolerance = looser(tolerance, ortx::tolerance_of(graph.type(id).element));
    for (const auto& subgraph : node.subgraphs) tolerance = looser(tolerance, tolerance_of(*subgraph));
  }
  return tolerance;
}

}  // namespace

Tolerance tolerance_of(DType type) {
  switch (type) {
    case DType::f64:
    case DType::c128: return kDouble;
    case DType::f32:
    case DType::c64: return kSingle;
    case DType::f16: return kTenBits;
    default: return is_float(type) ? kSevenBits : kExact;
  }
}

// Long sums in float32 and float64 gather error with each term. Narrower types are summed in float32.
double step_roundoff(DType type) {
  return unit_roundoff(type) * (unit_roundoff(type) <= unit_roundoff(DType::f32) ? 128 : 1);
}

Tolerance step_tolerance(DType type) {
  const double unit = step_roundoff(type);
  return {.rtol = 8 * unit, .rms_share = 16 * unit, .relative_l2 = 3 * unit};
}

double unit_roundoff(DType type) {
  switch (type) {
    case DType::f64:
    case DType::c128: return 0x1p-53;
    case DType::f32:
    case DType::c64: return 0x1p-24;
    case DType::f16: return 0x1p-11;
    default: return is_float(type) ? 0x1p-8 : 0;
  }
}

Tolerance tolerance_of(Precision precision) {
  switch (precision) {
    case Precision::tf32:
    case Precision::fp16: return kTenBits;
    case Precision::bf16: return kSevenBits;
    default: return kExact;
  }
}

Tolerance default_tolerance(const Graph& graph, Precision precision) {
  return looser(tolerance_of(graph), tolerance_of(precision));
}

Tolerance looser(const Tolerance& a, const Tolerance& b) {
  return {std::max(a.rtol, b.rtol), std::max(a.atol, b.atol), std::max(a.rms_share, b.rms_share),
          std::max(a.relative_l2, b.relative_l2)};
}

Tolerance overridden(Tolerance tolerance, std::optional<double> rtol, std::optional<double> atol) {
  if (!rtol && !atol) return tolerance;
  return {.rtol = rtol.value_or(tolerance.rtol),
          .atol = atol.value_or(tolerance.atol),
          .rms_share = atol ? 0 : tolerance.rms_share};
}

}  // namespace ortx
