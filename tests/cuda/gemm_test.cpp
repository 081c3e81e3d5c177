// The tensor-core GEMMs, over shapes, batches and epilogues.
#include <algorithm>

#include "tests/support/variants.h"

namespace ortx::test {
namespace {

void check_gemm(const Shape& a, const Shape& b, bool constant, size_t variants) {
  INFO(describe(a), " x ", describe(b));
  const double size = constant ? 0.2 : 1;
  check_variants(gemm_sketch(random(DType::f32, a), random(DType::f32, b, -size, size), constant),
                 {warpgroup_gemm("WarpgroupMatMul"), warp_gemm("WarpMatMul")}, {variants});
}

TEST_CASE("GEMMs with split-K") { check_gemm({100, 1100}, {1100, 136}, true, 2); }
TEST_CASE("GEMMs with large tiles") { check_gemm({4500, 330}, {330, 1000}, true, 2); }
TEST_CASE("GEMMs of many tiles and odd widths") {
  check_gemm({4100, 72}, {72, 1001}, true, 6);
  check_gemm({40, 300, 40}, {40, 40, 200}, false, 6);
}
TEST_CASE("large tiles store rows of odd width") {
  for (const int64_t k : {40, 330}) {
    const Sketch s = gemm_sketch(random(DType::f32, {4100, k}), random(DType::f32, {k, 2601}, -0.2, 0.2), true);
    const Wanted wanted = warpgroup_gemm("WarpgroupMatMul");
    std::vector<Trial> trials;
    for (size_t variant = 0; variant < 24; ++variant)
      if (planned_launch(s, Precision::fp16, {.variant = variant}).starts_with("cooperative_gemm"))
        trials.push_back({.sketch = &s, .precision = Precision::fp16, .wanted = wanted, .variant = variant});
    CHECK(trials.size() >= 2);
    if (const auto gpu = gpu_device(); gpu && target_of(*gpu).arch == 90) run_on_gpu(std::move(trials));
  }
}
TEST_CASE("large weights are fetched ahead of a larger output") { check_gemm({600, 520}, {520, 8201}, true, 2); }
TEST_CASE("rows of odd width are stored in every size of element") {
  // Small integers, so that every type holds the results exactly. Only a GPU has the persistent kernel.
  const auto digits = [](const Shape& shape) { return random(DType::i8, shape, -1, 1).to<double>(); };
  const Shape x{gpu_device() ? 2900 : 29, 24};
  for (const int to : {3, 10, 11}) {  // int8, float16 and float64.
    Sketch s;
    const ValueId product = s.add("MatMul", {s.input(tensor(DType::f16, x, digits(x))),
                                             s.constant(tensor(DType::f16, {24, 1283}, digits({24, 1283})))});
    s.graph.outputs = {s.add("Cast", {product}, {{"to", to}})};
    check_graph(s.graph, s.inputs, {}, Tolerance{});
  }
}
TEST_CASE("a long sum with few tiles is added up by a second launch") {
  Sketch s;
  const Attribute pads{"pads", Ints{2, 2, 2, 2}};
  const ValueId conv = s.add("Conv", {s.input({1, 1000, 45, 45}), s.weights({248, 1000, 3, 3}), s.weights({248})},
                             {pads, {"dilations", Ints{2, 2}}});
  s.graph.outputs = {s.add("Add", {conv, s.input({1, 248, 45, 45})})};
  const std::vector<LaunchInfo> launches = record_launches(s.graph, s.inputs, {Precision::fp16});
  const auto product = std::ranges::max_element(launches, {}, &LaunchInfo::flops);
  CHECK(product->kernel.starts_with("cooperative_gemm"));
  REQUIRE(product + 1 != launches.end());
  CHECK(product[1].kernel == "elementwise");
  CHECK(product[1].flops == 0);
  if (const auto gpu = gpu_device(); gpu && target_of(*gpu).arch == 90)
    run_on_gpu({{.sketch = &s, .precision = Precision::fp16, .wanted = warpgroup_gemm("WarpgroupConv")}});
}

TEST_CASE("the two products of a gated MLP are one GEMM") {
  const auto check = [](int64_t rows, int64_t n, int64_t k, Variants variants) {
    INFO(rows, " x ", n, " x ", k);
    Sketch s;
    const ValueId x = s.input({2, rows / 2, k});
    const auto product = [&] { return s.add("MatMul", {x, s.constant(random(DType::f32, {k, n}, -0.1, 0.1))}); };
    const ValueId gate = s.add("Sigmoid", {s.add("Add", {product(), s.weights({n})})});
    s.graph.outputs = {s.add("Add", {s.add("Mul", {gate, product()}), s.input({2, rows / 2, n})})};
    CHECK(record_launches(s.graph, s.inputs).size() == 1);
    const Strings any_gemm{"warpgroup_gemm", "persistent_gemm", "cooperative_gemm", "warp_gemm", "simt_gemm"};
    check_variants(s, {{.kernel = "TiledProducts", .functions = any_gemm}}, variants);
  };
  check(70, 136, 520, {6});
  if (gpu_device()) check(4100, 1000, 200, {12});
}

TEST_CASE("GEMMs of awkward shapes") {
  check_gemm({70, 13}, {13, 131}, true, 2);
  check_gemm({1, 2048}, {2048, 1000}, true, 2);
  check_gemm({3, 90, 24}, {24}, true, 1);
}
TEST_CASE("GEMMs in batches") {
  check_gemm({2, 3, 70, 40}, {2, 3, 40, 50}, false, 2);
  check_gemm({2, 1, 33, 16}, {3, 16, 65}, false, 1);
  check_gemm({40, 72}, {5, 72, 24}, false, 1);
}

TEST_CASE("half-precision GEMMs store eight columns at a time") {
  const int64_t rows = gpu_device() ? 5000 : 50;  // Only a GPU has the persistent kernel, which many rows bring in.
  for (const DType type : {DType::f16, DType::bf16})
    check_op("MatMul", {.name = "many tiles",
                        .inputs = {random(type, {rows, 136}), random(type, {136, 520})},
                        .constant_inputs = {1}});
}

TEST_CASE("float32 GEMMs keep infinities") {
  Tensor a = random(DType::f32, {40, 40});
  a.set<double>(3, INFINITY);
  check_op("MatMul", {"one infinite factor", 13, {}, {a, full(DType::f32, {40, 40}, 0.5)}});
}

}  // namespace
}  // namespace ortx::test
