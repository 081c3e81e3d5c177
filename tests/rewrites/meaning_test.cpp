// Rewrites and narrow storage must keep a graph's meaning at its edges: NaN, huge numbers and the sign of zero.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "engine/graph/reference.h"
#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

// [1, 1, 4, 4], with `poison` in the last row.
Tensor poisoned(double poison) {
  Tensor values = random(DType::f32, {1, 1, 4, 4});
  values.set<double>(13, poison);
  return values;
}

int64_t count_finite(const Sketch& s) {
  return std::ranges::count_if(run_reference(s.graph, s.inputs)[0].tensor().to<double>(),
                               [](double x) { return std::isfinite(x); });
}

void check_fused(Sketch& s, ValueId output, int64_t finite_results) {
  s.graph.outputs = {output};
  CHECK(count_finite(s) == finite_results);
  CHECK(record_launches(s.graph, s.inputs).back().kernel.starts_with("flash_attention"));
  check_graph(s.graph, s.inputs);
}

TEST_CASE("fused attention treats a NaN or infinity in a masked key as the graph does") {
  Sketch s;
  const ValueId q = s.input({1, 1, 4, 4});
  const ValueId keep = s.input(tensor(DType::boolean, {4}, {1, 1, 1, 0}));
  const auto scores = [&](double poison) {
    return s.add("MatMul", {q, s.transpose(s.input(poisoned(poison)), {0, 1, 3, 2})});
  };
  const auto weigh = [&](ValueId weights) { return s.add("MatMul", {weights, s.input({1, 1, 4, 4})}); };
  const auto attend = [&](ValueId masked) { return weigh(s.add("Softmax", {masked})); };
  const auto added = [&] {
    return s.add("Add", {scores(NAN), s.add("Where", {keep, s.scalar(0), s.scalar(-FLT_MAX)})});
  };

  SUBCASE("a Where hides it") { check_fused(s, attend(s.add("Where", {keep, scores(NAN), s.scalar(-INFINITY)})), 16); }
  SUBCASE("so does masked_fill") {
    check_fused(s, attend(s.add("Where", {s.add("Not", {keep}), s.scalar(-FLT_MAX), scores(INFINITY)})), 16);
  }
  SUBCASE("and a Where with a bias after it") {
    const ValueId filled = s.add("Where", {keep, scores(NAN), s.scalar(-FLT_MAX)});
    check_fused(s, attend(s.add("Add", {filled, s.input({4, 4})})), 16);
  }
  SUBCASE("a mask that is added does not") { check_fused(s, attend(added()), 0); }
  SUBCASE("unless the rows of NaN are then cleared") {
    const ValueId p = s.add("Softmax", {added()});
    check_fused(s, weigh(s.add("Where", {s.add("IsNaN", {p}), s.scalar(0), p})), 16);
  }
  SUBCASE("a masked value is still multiplied by zero") {
    const ValueId p = s.add("Softmax", {s.add("Where", {keep, scores(1), s.scalar(-INFINITY)})});
    check_fused(s, s.add("MatMul", {p, s.input(poisoned(NAN))}), 12);
  }
  SUBCASE("Attention leaves out the unwritten slots of a KV cache") {
    const ValueId k = s.input(poisoned(NAN));
    const ValueId v = s.input({1, 1, 4, 4});
    check_fused(s, s.add("Attention", {q, k, v, kNoValue, kNoValue, kNoValue, s.input(Tensor::ints({3}))}), 16);
  }
}

TEST_CASE("fp16 and bf16 keep a finite mask finite, wherever it comes from") {
  for (const auto& [precision, fill] :
       {std::pair<Precision, double>{Precision::fp16, -1e9}, {Precision::bf16, -FLT_MAX}}) {
    Sketch s;
    const ValueId product = s.add("MatMul", {s.input({4, 8}), s.weights({8, 4})});
    const Tensor mask = floats({4}, {0, fill, 0, fill});
    const ValueId keep = s.input(tensor(DType::boolean, {4}, {1, 0, 1, 0}));
    const ValueIds masked{
        s.add("Add", {product, s.constant(mask)}),
        s.add("Add", {s.add("MatMul", {s.input({4, 8}), s.weights({8, 4})}), s.input(mask)}),
        s.add("Where", {keep, s.add("MatMul", {s.input({4, 8}), s.weights({8, 4})}), s.scalar(fill)}),
        s.add("Add", {product, s.add("Neg", {s.constant(floats({4}, {-fill, 0, 0, 0}))})}),
        s.add("Pad", {product, s.ints({0, 0, 0, 2}), s.scalar(fill)}),
        s.add("Concat", {product, s.constant(full(DType::f32, {4, 1}, fill))}, {{"axis", 1}}),
    };
    // A graph's outputs are never narrow, so each mask is read by one more kernel.
    for (const ValueId x : masked) s.graph.outputs.push_back(s.add("Gather", {x, s.ints({3, 0, 1})}));
    check_graph(s.graph, s.inputs, {precision}, Tolerance{.relative = 1e-2, .absolute = 2e-2});
  }
}

TEST_CASE("operators whose attributes are 0.0 and -0.0 are not the same") {
  const Attribute window{"pooled_shape", Ints{1, 1}};
  const std::vector<std::tuple<std::string, std::string, std::vector<Attribute>>> cases{
      {"LeakyRelu", "alpha", {}},
      {"HardSigmoid", "beta", {}},
      {"Gemm", "alpha", {}},
      {"Gemm", "beta", {}},
      {"Resize", "extrapolation_value", {}},
      {"LayerNormalization", "epsilon", {}},
      {"InstanceNormalization", "epsilon", {}},
      {"BatchNormalization", "momentum", {}},
      {"LRN", "bias", {{"size", 3}}},
      {"RoiAlign", "spatial_scale", {}},
      {"MaxRoiPool", "spatial_scale", {window}},
  };
  for (const auto& [op, name, others] : cases) {
    INFO(op, " ", name);
    const auto with = [&](double value) {
      std::vector<Attribute> attributes = others;
      attributes.push_back({name, value});
      return bind_newest(op, attributes);
    };
    CHECK(with(-0.0)->equals(*with(-0.0)));
    CHECK(!with(0.0)->equals(*with(-0.0)));
  }

  Sketch s;
  const ValueId x = s.input(floats({1}, {-1}));
  for (const double alpha : {0.0, -0.0})
    s.graph.outputs.push_back(s.add("Reciprocal", {s.add("LeakyRelu", {x}, {{"alpha", alpha}})}));
  check_graph(s.graph, s.inputs);
}

}  // namespace
}  // namespace ortx::test
