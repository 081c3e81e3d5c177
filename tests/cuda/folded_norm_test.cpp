// A norm between two products, which gives its scale to the weights and needs no launch.
#include <cmath>
#include <set>

#include "engine/graph/reference.h"
#include "engine/plan/execution.h"
#include "engine/support/parse.h"
#include "tests/support/variants.h"

namespace ortx::test {
namespace {

struct Layer {
  int64_t rows = 70;
  int64_t depth = 72;   // Of the first product.
  int64_t width = 136;  // Of the norm.
  int64_t columns = 200;
  std::string_view norm = "LayerNormalization";
  bool gated = false;
  bool is_residual = false;  // The norm's result is also added to that of a third product.
  double scale = 1;

  // The first product sees a matrix, and the norm a batch of sequences. Each row has a spread and a mean of its own.
  Sketch sketch() const {
    Sketch s;
    const auto product = [&](ValueId x, int64_t from, int64_t to) {
      return s.add("MatMul", {x, s.weights({from, to}, 0.7 / std::sqrt(from))});
    };
    const ValueId spread = s.constant(random(DType::f32, {rows, 1}, 0.1, 10));
    const ValueId centred = product(s.input({rows, depth}), depth, width);
    const ValueId x = s.add("Mul", {s.add("Add", {centred, s.weights({rows, 1}, 0.3)}), spread});

    ValueIds operands{s.reshape(x, {1, rows, width}), s.constant(random(DType::f32, {width}, scale / 2, scale))};
    if (norm == "LayerNormalization") operands.push_back(s.weights({width}));
    const ValueId y = s.add(norm, operands);
    const ValueId result = s.add("Add", {product(y, width, columns), s.weights({columns})});
    ValueId last = gated ? s.add("Mul", {s.add("Sigmoid", {result}), product(y, width, columns)}) : result;
    if (is_residual) last = s.add("Add", {s.add("Add", {product(last, columns, width), s.weights({width})}), y});
    s.graph.outputs = {last};
    return s;
  }
};

Strings launches_of(const Sketch& s, const PlanOptions& options = {Precision::fp16}, size_t variant = 0,
                    int arch = 90) {
  const auto device = cuda::make_device(dry_backend(arch, Compile::nothing), {.variant = variant});
  Strings kernels;
  for (const LaunchInfo& launch : Execution(std::make_shared<const Graph>(s.graph), device, options).profile(s.inputs))
    kernels.push_back(launch.kernel);
  return kernels;
}

bool launches_norm(const Strings& kernels) {
  return std::ranges::any_of(kernels, [](const std::string& kernel) { return kernel.starts_with("normalize"); });
}

void check_layer(const Layer& layer, size_t variants) {
  INFO(layer.norm, " of ", layer.rows, " x ", layer.width, ", between ", layer.depth, " and ", layer.columns);
  const Wanted any_gemm{
      .kernel = "TiledProducts",
      .functions = {"warpgroup_gemm", "persistent_gemm", "cooperative_gemm", "warp_gemm", "skinny_gemm"},
      .precisions = {Precision::fp16, Precision::bf16}};
  check_variants(layer.sketch(), {any_gemm}, {variants});
}

TEST_CASE("a norm between two products has no launch") {
  for (const Layer& layer : {Layer{}, Layer{.norm = "RMSNormalization"}, Layer{.gated = true}, Layer{.columns = 201},
                             Layer{.is_residual = true}}) {
    const Sketch s = layer.sketch();
    CHECK_FALSE(launches_norm(launches_of(s)));
    check_graph(s.graph, s.inputs, {Precision::fp16}, Tolerance{4e-3, 4e-3});
    if (gpu_device()) check_layer(layer, 2);
  }
}

TEST_CASE("a norm keeps its launch where the products cannot take it") {
  const Sketch s = Layer{}.sketch();
  CHECK(launches_norm(launches_of(s, {Precision::model})));
  CHECK(launches_norm(launches_of(s, {Precision::tf32})));
  CHECK(launches_norm(launches_of(s, {.precision = Precision::fp16, .keep_fp32 = {"LayerNormalization"}})));
  CHECK(launches_norm(launches_of(s, {Precision::fp16}, 0, 80)));
  for (const Layer& layer : {Layer{.rows = 9}, Layer{.width = 132}, Layer{.columns = 1096}, Layer{.scale = 1e-3},
                             Layer{.rows = 1, .is_residual = true}, Layer{.rows = 9, .is_residual = true},
                             Layer{.gated = true, .is_residual = true}}) {
    const Sketch other = layer.sketch();
    CHECK(launches_norm(launches_of(other)));
    check_graph(other.graph, other.inputs, {Precision::fp16}, Tolerance{4e-3, 4e-3});
  }
}

TEST_CASE("every kind of wgmma kernel leaves moments, and takes them") {
  constexpr size_t kVariants = 16;
  std::array<std::set<std::string>, 2> kinds;
  for (const Layer& layer :
       {Layer{.rows = 100, .depth = 2056, .width = 1096, .columns = 136},
        Layer{.rows = 4100, .depth = 520, .width = 1000, .columns = 1000},
        Layer{.rows = 4100, .width = 328, .columns = 1000, .norm = "RMSNormalization", .gated = true}}) {
    const Sketch s = layer.sketch();
    for (size_t variant = 0; variant < kVariants; ++variant)
      if (const Strings kernels = launches_of(s, {Precision::fp16}, variant); !launches_norm(kernels))
        for (size_t i = 0; i < 2; ++i) {
          const Strings words = split_list(kernels.at(kernels.size() - 2 + i), "<,");
          kinds.at(i).insert(words[0] == "warpgroup_gemm" ? words[0] + words[3] : words[0]);
        }
    check_layer(layer, kVariants);
  }
  for (const auto& seen : kinds)
    for (const char* kind : {"warpgroup_gemm1", "warpgroup_gemm2", "warpgroup_gemm4", "warpgroup_gemm8",
                             "persistent_gemm", "cooperative_gemm"})
      CHECK_MESSAGE(seen.contains(kind), std::string(kind));
}

TEST_CASE("every kind of wgmma kernel gives a residual the norm's mean and deviation") {
  if (!gpu_device()) return;
  check_layer({.rows = 100, .width = 1096, .columns = 136, .is_residual = true}, 12);
  check_layer({.rows = 4100, .width = 520, .columns = 1000, .is_residual = true}, 12);
}

TEST_CASE("a norm of 16 bits is folded with no --precision") {
  for (const DType type : {DType::f16, DType::bf16}) {
    Sketch s;
    const auto weights = [&](const Shape& shape, double size) { return s.constant(random(type, shape, -size, size)); };
    const auto linear = [&](ValueId x, int64_t from, int64_t to) {
      return s.add("Add", {s.add("MatMul", {x, weights({from, to}, 0.06)}), weights({to}, 0.2)});
    };
    const ValueId x = linear(s.input(random(type, {2, 35, 72})), 72, 136);
    const ValueId y = s.add("LayerNormalization", {x, weights({136}, 0.7), weights({136}, 0.2)});
    s.graph.outputs = {s.add("Add", {linear(linear(y, 136, 600), 600, 136), y})};
    CHECK(launches_of(s, {}).size() == 3);
    const double error = type == DType::f16 ? 4e-3 : 3e-2;
    check_graph(s.graph, s.inputs, {}, Tolerance{error, error});
  }
}

TEST_CASE("one plan of a folded norm serves every number of rows") {
  const auto device = gpu_device();
  if (!device) return;
  Sketch s;
  const ValueId x = s.linear(s.input({1, 1, 264}), 264, 264);
  const ValueId y = s.add("LayerNormalization", {x, s.constant(random(DType::f32, {264}, 0.1, 0.2)), s.weights({264})});
  s.graph.outputs = {s.add("Add", {s.add("MatMul", {s.linear(y, 264, 512), s.weights({512, 264}, 0.02)}), y})};
  Execution execution(std::make_shared<const Graph>(s.graph), device, {Precision::fp16});
  for (const int64_t rows : {300, 1, 2, 16, 17, 5000, 300}) {
    INFO(rows, " rows");
    const Values inputs{random(DType::f32, {1, rows, 264})};
    check_close(execution.run(inputs)[0].tensor(), run_reference(s.graph, inputs)[0].tensor(), Tolerance{4e-3, 4e-3});
  }
}

}  // namespace
}  // namespace ortx::test
