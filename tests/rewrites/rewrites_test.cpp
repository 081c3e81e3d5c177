#include <algorithm>
#include <cfloat>

#include "engine/graph/reference.h"
#include "engine/plan/execution.h"
#include "registry/rewrites/fused.h"
#include "tests/support/devices.h"
#include "tests/support/rewritten.h"
#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

// The reference must give the same on the rewritten graph, which must come down to `kernels` and views.
void check_rewrite(Sketch& sketch, ValueId output, std::string_view kernels) {
  sketch.graph.outputs = {output};
  const Graph graph = rewritten(sketch, [](const Node&) { return Claim::none; });
  Strings found;
  for (const Node& node : graph.nodes) {
    if (node.op->traits().is_view) continue;
    const auto* fused = node.op->as<Fused>();
    Strings parts;
    for (const Node& inner : fused ? fused->body->nodes : std::vector{node}) parts.emplace_back(inner.op->name());
    found.push_back(fmt::format("{}", fmt::join(parts, "+")));
  }
  CHECK(fmt::format("{}", fmt::join(found, " ")) == std::string(kernels));
  check_graph(sketch.graph, sketch.inputs);
}

ValueId heads(Sketch& s, ValueId x) { return s.transpose(s.reshape(x, {2, 5, -1, 8}), {0, 2, 1, 3}); }

TEST_CASE("bias, residual and activation join the convolution") {
  Sketch s;
  const ValueId x = s.input({1, 4, 6, 6});
  const ValueId conv = s.add("Conv", {x, s.weights({4, 4, 3, 3}), s.weights({4})}, {{"pads", Ints{1, 1, 1, 1}}});
  check_rewrite(s, s.add("Relu", {s.add("Add", {conv, x})}), "Conv+Add+Relu");
}

TEST_CASE("a norm's scale and shift go into the weights after it, and change no result") {
  const auto count_folds = [](const Sketch& s, Precision precision) {
    const Graph graph = rewritten(s, [](const Node&) { return Claim::none; }, std::nullopt, {precision});
    return std::ranges::count_if(graph.nodes, [](const Node& node) { return node.op->name() == "FoldNorm"; });
  };
  const auto normalized = [](Sketch& s, ValueId x) {
    return s.add("LayerNormalization", {x, s.weights({8}, 2), s.weights({8})});
  };

  Sketch plain;
  const ValueId y = plain.reshape(normalized(plain, plain.linear(plain.input({2, 5, 4}), 4, 8)), {10, 8});
  plain.graph.outputs = {plain.add("Mul", {plain.linear(y, 8, 6), plain.add("MatMul", {y, plain.weights({8, 6})})})};
  CHECK(count_folds(plain, Precision::fp16) == 2);
  CHECK(count_folds(plain, Precision::tf32) == 0);

  for (const bool has_bias : {true, false}) {
    Sketch residual;
    const ValueId kept = normalized(residual, residual.linear(residual.input({2, 5, 4}), 4, 8));
    const ValueId hidden = residual.linear(residual.reshape(kept, {10, 8}), 8, 6);
    const ValueId sums =
        has_bias ? residual.linear(hidden, 6, 8) : residual.add("MatMul", {hidden, residual.weights({6, 8})});
    residual.graph.outputs = {residual.add("Add", {kept, residual.reshape(sums, {2, 5, 8})})};
    CHECK(count_folds(residual, Precision::fp16) == 1);
  }

  Sketch own_residual;
  const ValueId both = normalized(own_residual, own_residual.linear(own_residual.input({5, 4}), 4, 8));
  own_residual.graph.outputs = {own_residual.add("Add", {own_residual.linear(both, 8, 8), both})};
  CHECK(count_folds(own_residual, Precision::fp16) == 0);

  Sketch tied;
  const ValueId table = tied.weights({300, 256});  // Too large to be transposed on the host.
  const ValueId hidden =
      tied.add("LayerNormalization", {tied.add("MatMul", {tied.input({5, 300}), table}), tied.weights({256}, 2)});
  tied.graph.outputs = {tied.add("MatMul", {hidden, tied.transpose(table, {1, 0})})};
  CHECK(count_folds(tied, Precision::fp16) == 0);

  Sketch first;  // No product leaves it any moments.
  first.graph.outputs = {first.linear(normalized(first, first.input({5, 8})), 8, 6)};
  CHECK(count_folds(first, Precision::fp16) == 0);
}

TEST_CASE("element-wise work joins an embedding lookup") {
  Sketch s;
  const ValueId ids = s.input(tensor(DType::i64, {2, 3}, {0, 9, -1, 4, -10, 4}));
  const auto look_up = [&](ValueId table) { return s.add("Gather", {table, ids}); };
  SUBCASE("scaled and with positions") {
    const ValueId scaled = s.add("Mul", {look_up(s.weights({10, 12})), s.scalar(3)});
    check_rewrite(s, s.add("Add", {scaled, s.weights({3, 12})}), "Gather+Mul+Add");
  }
  SUBCASE("of a tied table, with an odd width") {
    check_rewrite(s, s.add("Tanh", {look_up(s.transpose(s.weights({7, 10}), {1, 0}))}), "Gather+Tanh");
  }
  SUBCASE("one of two") {
    check_rewrite(s, s.add("Add", {look_up(s.weights({10, 8})), look_up(s.weights({10, 8}))}), "Gather Gather+Add");
  }
  SUBCASE("but a product has the first claim") {
    const ValueId product = s.add("MatMul", {s.input({2, 3, 8}), s.weights({8, 8})});
    check_rewrite(s, s.add("Add", {product, look_up(s.weights({10, 8}))}), "Gather MatMul+Add");
  }
  SUBCASE("and not if it broadcasts the rows") {
    check_rewrite(s, s.add("Add", {look_up(s.weights({10, 1})), s.weights({8})}), "Gather Add");
  }
}

TEST_CASE("a fused embedding lookup reports an index that is out of range") {
  Sketch s;
  const ValueId rows = s.add("Gather", {s.weights({10, 8}), s.input(tensor(DType::i64, {2}, {3, 10}))});
  s.graph.outputs = {s.add("Tanh", {rows})};
  CHECK(record_launches(s.graph, s.inputs).size() == 1);
  const auto graph = std::make_shared<const Graph>(s.graph);
  for (const auto& device : running_devices({.separate_buffers = true}))
    CHECK_THROWS_WITH(Execution(graph, device).run(s.inputs), doctest::Contains("out of range"));
}

TEST_CASE("a value with a user outside the chain is not fused away") {
  Sketch s;
  const ValueId product = s.add("MatMul", {s.input({3, 8}), s.weights({8, 8})});
  const ValueId gate = s.add("Softmax", {product});
  check_rewrite(s, s.add("Mul", {s.add("Relu", {product}), gate}), "MatMul Softmax Relu+Mul");
}

TEST_CASE("element-wise work is hoisted over reshapes and transposes") {
  SUBCASE("a Gemm between reshapes") {
    Sketch s;
    const ValueId x = s.input({2, 3, 8});
    const ValueId y = s.reshape(s.add("Gemm", {s.reshape(x, {-1, 8}), s.weights({8, 8}), s.weights({8})}), {2, 3, 8});
    check_rewrite(s, s.add("Add", {s.add("Mul", {y, s.add("Tanh", {y})}), x}), "MatMul+Add+Tanh+Mul+Add");
  }
  SUBCASE("a channel scale behind a transpose") {
    Sketch s;
    const ValueId x = s.input({2, 8, 3, 3});
    const ValueId y = s.transpose(s.linear(s.transpose(x, {0, 2, 3, 1}), 8, 8), {0, 3, 1, 2});
    check_rewrite(s, s.add("Add", {s.add("Mul", {y, s.weights({8, 1, 1})}), x}), "MatMul+Add+Mul+Add");
  }
  SUBCASE("but not where the operand cannot follow") {
    Sketch s;
    const ValueId y = s.reshape(s.add("MatMul", {s.input({4, 8}), s.weights({8, 6})}), {4, 2, 3});
    check_rewrite(s, s.add("Add", {y, s.weights({3})}), "MatMul Add");
  }
}

TEST_CASE("attention is recognised in its exported spellings") {
  Sketch s;
  const ValueId x = s.input({2, 5, 16});
  const ValueId q = heads(s, s.linear(x, 16, 16));
  const ValueId k = heads(s, s.add("MatMul", {x, s.weights({16, 16})}));
  const ValueId v = heads(s, s.linear(x, 16, 16));
  // The second sequence is masked altogether.
  const ValueId keep = s.input(tensor(DType::boolean, {2, 1, 1, 5}, {1, 1, 0, 1, 0, 0, 0, 0, 0, 0}));
  const std::string_view kernels = "Concat Concat MatMul+Add MaskBits ScaledAttention";
  SUBCASE("a scale on both operands, and a finite mask") {
    const ValueId kt = s.reshape(s.transpose(s.reshape(k, {-1, 5, 8}), {0, 2, 1}), {2, 2, 8, 5});
    const ValueId scores = s.add("MatMul", {s.add("Mul", {q, s.scalar(0.6)}), s.add("Mul", {kt, s.scalar(0.6)})});
    const ValueId p =
        s.add("Softmax", {s.add("Add", {scores, s.add("Where", {keep, s.scalar(0), s.scalar(-FLT_MAX)})})});
    check_rewrite(s, s.add("MatMul", {p, v}), kernels);
  }
  SUBCASE("a divided score, a fill of -inf, and NaN cleared") {
    const ValueId scores = s.add("Div", {s.add("MatMul", {q, s.transpose(k, {0, 1, 3, 2})}), s.scalar(3)});
    const ValueId p = s.add("Softmax", {s.add("Where", {keep, scores, s.scalar(-INFINITY)})});
    check_rewrite(s, s.add("MatMul", {s.add("Where", {s.add("IsNaN", {p}), s.scalar(0), p}), v}), kernels);
  }
}

TEST_CASE("attention is recognised across the split into windows") {
  Sketch s;
  const auto operand = [&] { return s.input({6, 2, 5, 8}); };
  const ValueId scores = s.add("MatMul", {operand(), s.transpose(operand(), {0, 1, 3, 2})});
  const ValueId biased = s.reshape(s.add("Add", {scores, s.weights({2, 5, 5})}), {2, 3, 2, 5, 5});
  const ValueId masked = s.add("Add", {biased, s.constant(random(DType::f32, {3, 1, 5, 5}, -4, 0))});
  check_rewrite(s, s.add("MatMul", {s.add("Softmax", {s.reshape(masked, {6, 2, 5, 5})}), operand()}),
                "Add ScaledAttention");
}

TEST_CASE("rotary halves and repeated heads are never copied") {
  Sketch s;
  const ValueId q = s.input({1, 4, 3, 8});
  const auto repeated = [&] {
    return s.reshape(
        s.add("Expand", {s.add("Unsqueeze", {s.input({1, 2, 3, 8}), s.ints({2})}), s.ints({1, 2, 2, 3, 8})}),
        {1, 4, 3, 8});
  };
  const ValueId turned = s.add("Concat", {s.add("Neg", {s.slice(q, 3, 4, 8)}), s.slice(q, 3, 0, 4)}, {{"axis", -1}});
  const ValueId rotated =
      s.add("Add", {s.add("Mul", {q, s.weights({3, 8})}), s.add("Mul", {turned, s.weights({3, 8})})});
  const ValueId p = s.add("Softmax", {s.add("MatMul", {rotated, s.transpose(repeated(), {0, 1, 3, 2})})});
  check_rewrite(s, s.add("MatMul", {p, repeated()}), "Mul Mul+Mul+Add ScaledAttention");
  CHECK(record_launches(s.graph, s.inputs).size() == 2);
}

TEST_CASE("norms written out in arithmetic are recognised") {
  Sketch s;
  const ValueId x = s.input({3, 16});
  const auto mean = [&](ValueId y, int64_t axis = -1) { return s.add("ReduceMean", {y, s.ints({axis})}); };
  const auto root = [&](ValueId variance) { return s.add("Sqrt", {s.add("Add", {variance, s.scalar(1e-6)})}); };
  SUBCASE("RMS") {
    const ValueId inverse = s.add("Reciprocal", {root(mean(s.add("Pow", {x, s.scalar(2)})))});
    check_rewrite(s, s.add("Mul", {s.weights({16}), s.add("Mul", {x, inverse})}), "RMSNormalization");
  }
  SUBCASE("layer") {
    const ValueId centred = s.add("Sub", {x, mean(x)});
    const ValueId y = s.add("Div", {centred, root(mean(s.add("Mul", {centred, centred})))});
    check_rewrite(s, s.add("Add", {s.add("Mul", {y, s.weights({16})}), s.weights({16})}), "LayerNormalization");
  }
  SUBCASE("but not over another axis") {
    check_rewrite(s, s.add("Div", {x, root(mean(s.add("Mul", {x, x}), 0))}), "Mul ReduceMean Add+Sqrt Div");
  }
}

TEST_CASE("GELU written out in arithmetic is recognised") {
  Sketch s;
  const ValueId x = s.input({3, 8});
  const auto times = [&](ValueId a, ValueId b) { return s.add("Mul", {a, b}); };
  const auto gate = [&](const char* function, ValueId argument) {
    return s.add("Add", {s.add(function, {argument}), s.scalar(1)});
  };
  const auto halved = [&](ValueId a) { return times(a, s.scalar(0.5)); };
  SUBCASE("with erf, halved last") {
    check_rewrite(s, halved(times(x, gate("Erf", s.add("Div", {x, s.scalar(1.41421356)})))), "Gelu");
  }
  SUBCASE("with erf, and the gate halved") {
    check_rewrite(s, times(x, halved(gate("Erf", times(s.scalar(0.70710678), x)))), "Gelu");
  }
  SUBCASE("with tanh and a cube") {
    const ValueId sum = s.add("Add", {x, times(s.add("Pow", {x, s.scalar(3)}), s.scalar(0.044715))});
    check_rewrite(s, times(halved(x), gate("Tanh", times(sum, s.scalar(0.79788456)))), "GeluTanh");
  }
  SUBCASE("with tanh and x taken out") {
    const ValueId sum = s.add("Add", {s.scalar(1), times(times(s.scalar(0.044715), x), x)});
    check_rewrite(s, times(halved(x), gate("Tanh", times(times(x, s.scalar(0.79788456)), sum))), "GeluTanh");
  }
  SUBCASE("but not with another constant") {
    check_rewrite(s, halved(times(x, gate("Erf", s.add("Div", {x, s.scalar(1.4143)})))), "Div+Erf+Add+Mul+Mul");
  }
  SUBCASE("nor with the gate of another value") {
    const ValueId other = s.add("Div", {s.input({3, 8}), s.scalar(1.41421356)});
    check_rewrite(s, halved(times(x, gate("Erf", other))), "Div+Erf+Add+Mul+Mul");
  }
}

TEST_CASE("duplicates merge, and no-ops go") {
  Sketch s;
  const ValueId x = s.input({2, 3, 4});
  const ValueId same = s.add("Cast", {s.transpose(s.transpose(x, {2, 0, 1}), {1, 2, 0})}, {{"to", 1}});
  check_rewrite(s, s.add("Sub", {s.add("Mul", {x, s.scalar(3)}), s.add("Sin", {s.add("Mul", {same, s.scalar(3)})})}),
                "Mul+Sin+Sub");
}

}  // namespace
}  // namespace ortx::test
