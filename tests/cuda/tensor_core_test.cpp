// Every tile configuration of the fast products, at every precision.
#include <set>

#include "engine/graph/reference.h"
#include "engine/plan/execution.h"
#include "engine/support/parse.h"
#include "registry/ops/internal/scaled_attention.h"
#include "tests/devices/backends.h"
#include "tests/support/devices.h"
#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

Tolerance tolerance_of(Precision precision) {
  const double error = precision == Precision::model ? 5e-6 : precision == Precision::bf16 ? 3e-2 : 4e-3;
  return {error, error};
}

// racecheck takes a second or more for a launch, so with ORTX_TEST_EACH_FORM_ONCE a test case runs only the first
// variant of each kernel that splits its work among the blocks of a cluster, and the first that does not.
bool repeats_a_form(const Sketch& sketch, Precision precision, const cuda::DeviceOptions& options) {
  if (!std::getenv("ORTX_TEST_EACH_FORM_ONCE")) return false;
  static std::set<std::string> seen;
  const auto device = cuda::make_device(dry_backend(90, Compile::nothing), options);
  bool is_new = false;
  for (const LaunchInfo& launch :
       Execution(std::make_shared<const Graph>(sketch.graph), device, {precision}).profile(sketch.inputs)) {
    if (launch.flops == 0) continue;
    const Strings words = split_list(launch.kernel, "<,");
    is_new |= seen.insert(fmt::format("{} {}", words[0], words[0].ends_with("_gemm") && words[3] != "1")).second;
  }
  return !is_new;
}

void check_variants(Sketch& sketch, ValueId output, const Strings& kernels, size_t variants) {
  sketch.graph.outputs = {output};
  const auto graph = std::make_shared<const Graph>(sketch.graph);
  for (const Precision precision : {Precision::fp16, Precision::model, Precision::tf32, Precision::bf16})
    for (const std::string& kernel : kernels) {
      for (const auto& device : compiling_devices({.preferred_kernel = kernel}))
        CHECK(!Execution(graph, device, {precision}).profile(sketch.inputs).empty());
      if (!gpu_device()) continue;
      const Tensor expected = run_reference(*graph, sketch.inputs)[0].tensor();
      const bool common = precision == Precision::fp16 || precision == Precision::model;
      for (size_t variant = 0; variant < (common ? variants : 1); ++variant) {
        const cuda::DeviceOptions options{.separate_buffers = true, .preferred_kernel = kernel, .variant = variant};
        if (repeats_a_form(sketch, precision, options)) continue;
        Execution execution(graph, gpu_device(options), {precision});
        const Tensor actual = execution.run(sketch.inputs)[0].tensor();
        const auto launched = [&] {
          Strings names;
          for (const LaunchInfo& launch : execution.profile(sketch.inputs)) names.push_back(launch.kernel);
          return names;
        };
        INFO(fmt::format("precision {}, {}", static_cast<int>(precision), launched()));  // Only on failure.
        check_close(actual, expected, tolerance_of(precision));
        CHECK(identical(execution.run(sketch.inputs)[0].tensor(), actual));
      }
    }
}

void check_product(const Shape& a, const Shape& b, bool constant, size_t variants) {
  INFO(describe(a), " x ", describe(b));
  Sketch s;
  const ValueId product = s.add("MatMul", {s.input(a), constant ? s.weights(b) : s.input(b)});
  const ValueId biased = s.add("Add", {product, s.weights({b.size() > 1 ? b.back() : 1})});
  check_variants(s, s.add("LeakyRelu", {biased}), {"WarpgroupMatMul", "WarpMatMul"}, variants);
}

void check_conv(const Shape& x, const Shape& weights, std::vector<Attribute> attributes, size_t variants = 2) {
  INFO(describe(x), " with ", describe(weights));
  Sketch s;
  const ValueId conv = s.add("Conv", {s.input(x), s.weights(weights), s.weights({weights[0]})}, std::move(attributes));
  check_variants(s, s.add("LeakyRelu", {conv}), {"", "WarpConv"}, variants);
}

void check_attention(const Shape& q, const Shape& v, ScaledAttention op, const Tensor& mask = {}, size_t variants = 2) {
  INFO(describe(q), " over ", describe(v));
  Sketch s;
  ValueIds inputs{s.input(q), s.input({v[0], v[1], v[2], q[3]}), s.input(v)};
  if (mask.type() != DType::undefined) inputs.push_back(s.input(mask));
  check_variants(s, s.add(make_op(op), inputs), {"", "WarpAttention"}, variants);
}

TEST_CASE("products with split depths") { check_product({100, 1100}, {1100, 136}, true, 20); }
TEST_CASE("products with large tiles") { check_product({4500, 330}, {330, 1000}, true, 16); }
TEST_CASE("products of many tiles and odd widths") {
  check_product({4100, 72}, {72, 1001}, true, 6);
  check_product({40, 300, 40}, {40, 40, 200}, false, 6);
}
TEST_CASE("products of awkward shapes") {
  check_product({70, 13}, {13, 131}, true, 2);
  check_product({1, 2048}, {2048, 1000}, true, 2);
  check_product({3, 90, 24}, {24}, true, 1);
}
TEST_CASE("products in batches") {
  check_product({2, 3, 70, 40}, {2, 3, 40, 50}, false, 2);
  check_product({2, 1, 33, 16}, {3, 16, 65}, false, 1);
  check_product({40, 72}, {5, 72, 24}, false, 1);
}

TEST_CASE("half-precision products store eight columns at a time") {
  const int64_t rows = gpu_device() ? 5000 : 50;  // Only a GPU has the persistent kernel, which many rows bring in.
  for (const DType type : {DType::f16, DType::bf16})
    check_op("MatMul", {.name = "many tiles",
                        .inputs = {random(type, {rows, 136}), random(type, {136, 520})},
                        .constant_inputs = {1}});
}

TEST_CASE("float32 products keep infinities") {
  Tensor a = random(DType::f32, {40, 40});
  a.set<double>(3, INFINITY);
  check_op("MatMul", {"one infinite factor", 13, {}, {a, full(DType::f32, {40, 40}, 0.5)}});
}

TEST_CASE("convolutions with every tile") {
  check_conv({2, 72, 13, 11}, {80, 72, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}}, 12);
}
TEST_CASE("convolutions of many tiles") {
  check_conv({3, 40, 93, 91}, {88, 40, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}}, 8);
}
TEST_CASE("convolutions with strides, dilations and uneven pads") {
  check_conv({3, 24, 17, 20}, {40, 24, 3, 2},
             {{"pads", Ints{2, 0, 1, 3}}, {"strides", Ints{2, 3}}, {"dilations", Ints{1, 2}}});
  check_conv({2, 64, 14, 15}, {32, 64, 1, 1}, {{"strides", Ints{2, 2}}});
  check_conv({1, 32, 20, 20}, {8, 32, 3, 3}, {{"pads", Ints{36, 36, 36, 36}}, {"dilations", Ints{36, 36}}}, 1);
}
TEST_CASE("convolutions of few channels") {
  check_conv({2, 3, 33, 35}, {16, 3, 7, 7}, {{"pads", Ints{3, 3, 3, 3}}, {"strides", Ints{2, 2}}});
  check_conv({1, 1, 28, 28}, {8, 1, 5, 5}, {{"pads", Ints{2, 2, 2, 2}}}, 1);
  check_conv({2, 3, 35, 32}, {24, 3, 16, 16}, {{"strides", Ints{16, 16}}}, 1);
}
TEST_CASE("convolutions in one and three dimensions") {
  check_conv({2, 80, 101}, {48, 80, 3}, {{"pads", Ints{1, 1}}, {"strides", Ints{2}}});
  check_conv({1, 1, 640}, {30, 1, 256}, {{"strides", Ints{128}}}, 1);
  check_conv({2, 20, 5, 6, 7}, {12, 20, 3, 2, 3}, {{"pads", Ints{1, 0, 1, 1, 1, 0}}, {"strides", Ints{1, 2, 1}}});
}
TEST_CASE("convolutions in groups") {
  check_conv({2, 96, 9, 9}, {72, 32, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}, {"group", 3}});
  check_conv({2, 32, 9, 9}, {32, 4, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}, {"group", 8}});
  check_conv({2, 128, 9, 9}, {128, 4, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}, {"group", 32}});
  check_conv({1, 88, 7, 9}, {44, 8, 1, 1}, {{"group", 11}});
  check_conv({2, 64, 9, 8}, {192, 1, 3, 3}, {{"strides", Ints{2, 2}}, {"group", 64}});
  check_conv({1, 54, 4, 7, 6}, {54, 1, 3, 3, 3}, {{"pads", Ints(6, 1)}, {"group", 54}});
}
TEST_CASE("depthwise convolutions with every share") {
  check_conv({2, 24, 15, 13}, {24, 1, 5, 5}, {{"pads", Ints{2, 1, 2, 2}}, {"strides", Ints{2, 2}}, {"group", 24}}, 10);
  check_conv({2, 7, 50}, {7, 1, 4}, {{"pads", Ints{3, 0}}, {"dilations", Ints{2}}, {"group", 7}}, 1);
}

TEST_CASE("attention with every tile") { check_attention({2, 4, 150, 64}, {2, 2, 300, 64}, {.scale = 0.4}, {}, 5); }
TEST_CASE("attention with masks") {
  Tensor keep = random(DType::boolean, {2, 1, 70, 130}, 0, 1);
  for (int64_t key = 0; key < 130; ++key) keep.set<double>(key, 0);
  check_attention({2, 3, 70, 40}, {2, 3, 130, 24}, {.scale = 0.3, .zero_masked_rows = true}, keep);
  check_attention({1, 2, 9, 128}, {1, 1, 77, 128}, {.scale = 0.1, .softcap = 2}, random(DType::f32, {77}));
  check_attention({1, 2, 140, 20}, {1, 2, 200, 6}, {.scale = 0.5, .causal = true, .causal_offset = 60});
}

TEST_CASE("ScaledAttention weighs the values that each query may see") {
  const Tensor zeros = floats({1, 1, 2, 2}, {0, 0, 0, 0});
  const Tensor values = floats({1, 1, 2, 2}, {1, 2, 3, 6});
  const Tensor keep = tensor(DType::boolean, {2, 2}, {0, 0, 0, 1});
  const auto check = [&](const ScaledAttention& op, const Tensor& mask, const Doubles& expected) {
    check_op(make_op(op), {.inputs = {zeros, zeros, values, mask}, .expected = {floats({1, 1, 2, 2}, expected)}});
  };
  check({}, {}, {2, 4, 2, 4});
  check({.causal = true}, {}, {1, 2, 2, 4});
  check({}, keep, {NAN, NAN, 3, 6});
  check({.zero_masked_rows = true}, keep, {0, 0, 3, 6});
  check({}, floats({2}, {-3e38, -3e38}), {2, 4, 2, 4});
}

}  // namespace
}  // namespace ortx::test
