#include "engine/check/tolerance.h"

#include <algorithm>

namespace ortx {
namespace {

// docs/accuracy.md has the measurements behind these.
constexpr Tolerance kExact{.relative_l2 = 0};
constexpr Tolerance kDouble{.rtol = 1e-7, .rms_share = 1e-8, .relative_l2 = 1e-7, .least_scale = 1e-6};
constexpr Tolerance kSingle{.rtol = 1e-3, .rms_share = 2e-4, .relative_l2 = 1e-3, .least_scale = 4e-3};
constexpr Tolerance kTenBits{.rtol = 2e-2, .rms_share = 5e-2, .relative_l2 = 2e-2, .least_scale = 4e-3};
constexpr Tolerance kSevenBits{.rtol = 1e-1, .rms_share = 4e-1, .relative_l2 = 1.5e-1, .least_scale = 4e-3};

using Arithmetic = std::vector<DType>;

struct ArithmeticTracer {
  Precision precision;
  const SubgraphFilter& ran;

  // `captured` is that of the graph's last inputs.
  Arithmetic trace(const Graph& graph, std::span<const DType> captured) const {
    Arithmetic arithmetic(graph.values.size(), DType::undefined);
    const auto inner = std::span(graph.inputs).last(captured.size());
    for (size_t i = 0; i < captured.size(); ++i)
      if (inner[i] != kNoValue) arithmetic[inner[i]] = captured[i];

    for (const Node& node : graph.nodes) {
      const Arithmetic inherited = inherit(node, pick(arithmetic, node.inputs));
      const bool computes = node.op && !node.inputs.empty() && !node.op->traits().is_view && node.subgraphs.empty();
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        const DType own = arithmetic_of(graph.type(node.outputs[i]).element, precision);
        if (own != DType::undefined) arithmetic[node.outputs[i]] = computes ? coarser(inherited[i], own) : inherited[i];
      }
    }
    return arithmetic;
  }

  // What each output of a node takes over from its inputs and subgraphs.
  Arithmetic inherit(const Node& node, std::span<const DType> inputs) const {
    DType shared = DType::undefined;
    if (node.op && !node.op->traits().reads_only_shapes)
      for (const DType input : inputs.first(node.own_inputs())) shared = coarser(shared, input);

    Arithmetic outputs(node.outputs.size(), DType::undefined);
    for (const auto& subgraph : node.subgraphs) {
      if (ran && !subgraph->nodes.empty() && !ran(*subgraph)) continue;
      const Arithmetic results = pick(trace(*subgraph, inputs.last(node.captures)), subgraph->outputs);
      // A branch's results are the node's. Those of a loop's body may feed one another on its next turn.
      const bool is_branch = subgraph->inputs.size() == node.captures;
      for (size_t i = 0; i < results.size(); ++i) {
        DType& heir = is_branch && i < outputs.size() ? outputs[i] : shared;
        heir = coarser(heir, results[i]);
      }
    }
    for (DType& output : outputs) output = coarser(output, shared);
    return outputs;
  }

  static Arithmetic pick(const Arithmetic& arithmetic, const ValueIds& ids) {
    Arithmetic picked;
    for (const ValueId id : ids) picked.push_back(id == kNoValue ? DType::undefined : arithmetic[id]);
    return picked;
  }
};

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
  return {.rtol = 8 * unit, .rms_share = 16 * unit, .relative_l2 = 3 * unit, .least_scale = 1.0 / 32};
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

DType coarser(DType a, DType b) { return unit_roundoff(b) > unit_roundoff(a) ? b : a; }

DType arithmetic_of(DType type, Precision precision) {
  if (unit_roundoff(type) == 0) return DType::undefined;
  if (type == DType::f64 || type == DType::c128) return DType::f64;
  // TF32 has the digits of float16.
  const DType single = precision == Precision::bf16 ? DType::bf16 : is_lowered(precision) ? DType::f16 : DType::f32;
  return is_half(type) ? coarser(type, single) : single;
}

std::vector<DType> coarsest_arithmetic(const Graph& graph, Precision precision, const SubgraphFilter& ran) {
  return ArithmeticTracer{precision, ran}.trace(graph, {});
}

std::vector<DType> output_arithmetic(const Graph& graph, Precision precision, const SubgraphFilter& ran) {
  Arithmetic outputs = ArithmeticTracer::pick(coarsest_arithmetic(graph, precision, ran), graph.outputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = coarser(outputs[i], arithmetic_of(graph.type(graph.outputs[i]).element, precision));
  return outputs;
}

Tolerance default_tolerance(const Graph& graph, Precision precision) {
  Tolerance tolerance = tolerance_of(precision);
  for (const DType type : output_arithmetic(graph, precision)) tolerance = looser(tolerance, tolerance_of(type));
  return tolerance;
}

Tolerance with_kinds(Tolerance tolerance, Kinds kinds) {
  tolerance.kinds = kinds;
  return tolerance;
}

Tolerance looser(const Tolerance& a, const Tolerance& b) {
  return {.rtol = std::max(a.rtol, b.rtol),
          .atol = std::max(a.atol, b.atol),
          .rms_share = std::max(a.rms_share, b.rms_share),
          .relative_l2 = std::max(a.relative_l2, b.relative_l2),
          .least_scale = std::max(a.least_scale, b.least_scale),
          .kinds = std::min(a.kinds, b.kinds)};
}

Tolerance overridden(Tolerance tolerance, std::optional<double> rtol, std::optional<double> atol) {
  if (!rtol && !atol) return tolerance;
  return {.rtol = rtol.value_or(tolerance.rtol),
          .atol = atol.value_or(tolerance.atol),
          .rms_share = atol ? 0 : tolerance.rms_share,
          .least_scale = tolerance.least_scale,
          .kinds = tolerance.kinds};
}

}  // namespace ortx
