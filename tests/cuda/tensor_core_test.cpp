// Every tile of the tensor-core kernels, at every precision. Each test proves which kernel it ran.
#include <algorithm>
#include <set>

#include "cuda_ops/matrix/simt.h"
#include "engine/graph/reference.h"
#include "engine/plan/execution.h"
#include "engine/support/parallel.h"
#include "engine/support/parse.h"
#include "registry/ops/internal/mask_bits.h"
#include "registry/ops/internal/scaled_attention.h"
#include "tests/devices/backends.h"
#include "tests/support/devices.h"
#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

const std::vector<Precision> kEveryPrecision{Precision::fp16, Precision::model, Precision::tf32, Precision::bf16};

// A kernel to ask for, the device functions that it may launch, and where it must.
struct Wanted {
  std::string kernel;
  Strings functions;
  std::vector<Precision> precisions = kEveryPrecision;
  bool needs_sm_90 = false;

  bool applies(Precision precision, int arch) const {
    return std::ranges::count(precisions, precision) > 0 && (!needs_sm_90 || arch == 90);
  }
};

Wanted warpgroup_gemm(std::string kernel) {
  return {.kernel = std::move(kernel),
          .functions = {"warpgroup_gemm", "persistent_gemm", "cooperative_gemm"},
          .precisions = {Precision::fp16, Precision::tf32, Precision::bf16},
          .needs_sm_90 = true};
}
Wanted warp_gemm(std::string kernel) { return {.kernel = std::move(kernel), .functions = {"warp_gemm", "simt_gemm"}}; }

// How many of a kernel's variants to run. Past the last one, they start again.
struct Variants {
  size_t count = 2;
  bool at_every_precision = false;  // Else tf32 and bf16 get only the first.
};

Tolerance tolerance_of(Precision precision) {
  const double error = precision == Precision::model ? 5e-6 : precision == Precision::bf16 ? 3e-2 : 4e-3;
  return {error, error};
}

const cuda::Target& target_of(const Device& device) { return cuda::backend_of(&device)->target(); }

// The one launch that does the arithmetic, with its template arguments.
std::string main_launch(const std::vector<LaunchInfo>& launches) {
  REQUIRE(!launches.empty());
  return std::ranges::max(launches, {}, &LaunchInfo::flops).kernel;
}

std::string planned_launch(const Sketch& sketch, Precision precision, const cuda::DeviceOptions& options) {
  const auto device = cuda::make_device(dry_backend(90, Compile::nothing), options);
  return main_launch(
      Execution(std::make_shared<const Graph>(sketch.graph), device, {precision}).profile(sketch.inputs));
}

void check_is_wanted(const std::string& launch, const Wanted& wanted) {
  CHECK_MESSAGE(std::ranges::count(wanted.functions, launch.substr(0, launch.find('<'))) == 1, launch,
                " ran instead of ", wanted.kernel);
}

// racecheck takes a second or more for a launch, so with ORTX_TEST_EACH_FORM_ONCE a test case runs only the first
// variant of each kernel that splits its work among the blocks of a cluster, and the first that does not.
bool repeats_a_form(const Sketch& sketch, Precision precision, const cuda::DeviceOptions& options) {
  if (!std::getenv("ORTX_TEST_EACH_FORM_ONCE")) return false;
  static std::set<std::string> seen;
  const Strings words = split_list(planned_launch(sketch, precision, options), "<,");
  return !seen.insert(fmt::format("{} {}", words[0], words[0].ends_with("_gemm") && words[3] != "1")).second;
}

struct Trial {
  const Sketch* sketch;
  Precision precision;
  Wanted wanted;
  size_t variant;
  std::string tile;  // If it is known, how the launch's name must start.
};

// Nearly all of the time goes to the compiler, so the trials run on all cores.
void run_on_gpu(std::vector<Trial> trials) {
  const auto options_of = [](const Trial& trial) -> cuda::DeviceOptions {
    return {.separate_buffers = true, .preferred_kernel = trial.wanted.kernel, .variant = trial.variant};
  };
  std::erase_if(trials, [&](const Trial& one) { return repeats_a_form(*one.sketch, one.precision, options_of(one)); });

  std::vector<std::shared_ptr<Device>> devices;
  std::map<const Sketch*, Tensor> expected;
  for (const Trial& trial : trials) {
    devices.push_back(gpu_device(options_of(trial)));
    if (!expected.contains(trial.sketch))
      expected[trial.sketch] = run_reference(trial.sketch->graph, trial.sketch->inputs)[0].tensor();
  }

  parallel_for(std::ssize(trials), 1, [&](int64_t i, int64_t /*end*/) {
    const Trial& trial = trials[i];
    const Values& inputs = trial.sketch->inputs;
    Execution execution(std::make_shared<const Graph>(trial.sketch->graph), devices[i], {trial.precision});
    const Tensor actual = execution.run(inputs)[0].tensor();
    const std::string launch = main_launch(execution.profile(inputs));

    INFO(launch, " at precision ", kPrecisionNames[static_cast<size_t>(trial.precision)], ", variant ", trial.variant);
    check_is_wanted(launch, trial.wanted);
    CHECK_MESSAGE(launch.starts_with(trial.tile), "instead of ", trial.tile);
    check_close(actual, expected.at(trial.sketch), tolerance_of(trial.precision));
    CHECK(identical(execution.run(inputs)[0].tensor(), actual));
  });
}

void check_variants(const Sketch& sketch, const std::vector<Wanted>& kernels, Variants variants) {
  const auto graph = std::make_shared<const Graph>(sketch.graph);
  const std::shared_ptr<Device> gpu = gpu_device();
  std::vector<Trial> trials;
  for (const Precision precision : kEveryPrecision)
    for (const Wanted& wanted : kernels) {
      for (const auto& device : compiling_devices({.preferred_kernel = wanted.kernel}))
        if (wanted.applies(precision, target_of(*device).arch))
          check_is_wanted(main_launch(Execution(graph, device, {precision}).profile(sketch.inputs)), wanted);

      if (!gpu || !wanted.applies(precision, target_of(*gpu).arch)) continue;
      const bool all = variants.at_every_precision || precision == Precision::fp16 || precision == Precision::model;
      for (size_t variant = 0; variant < (all ? variants.count : 1); ++variant)
        trials.push_back({.sketch = &sketch, .precision = precision, .wanted = wanted, .variant = variant});
    }
  run_on_gpu(std::move(trials));
}

Sketch gemm_sketch(const Tensor& a, const Tensor& b, bool constant) {
  Sketch s;
  const ValueId product = s.add("MatMul", {s.input(a), constant ? s.constant(b) : s.input(b)});
  const ValueId biased = s.add("Add", {product, s.weights({b.rank() > 1 ? b.shape().back() : Size(1)})});
  s.graph.outputs = {s.add("LeakyRelu", {biased})};
  return s;
}

void check_gemm(const Shape& a, const Shape& b, bool constant, size_t variants) {
  INFO(describe(a), " x ", describe(b));
  const double size = constant ? 0.2 : 1;
  check_variants(gemm_sketch(random(DType::f32, a), random(DType::f32, b, -size, size), constant),
                 {warpgroup_gemm("WarpgroupMatMul"), warp_gemm("WarpMatMul")}, {variants});
}

void check_conv(const Shape& x, const Shape& weights, std::vector<Attribute> attributes, Variants variants = {},
                const std::vector<Wanted>& kernels = {warpgroup_gemm("WarpgroupConv"), warp_gemm("WarpConv")}) {
  INFO(describe(x), " with ", describe(weights));
  Sketch s;
  const ValueId conv = s.add("Conv", {s.input(x), s.weights(weights), s.weights({weights[0]})}, std::move(attributes));
  s.graph.outputs = {s.add("LeakyRelu", {conv})};
  check_variants(s, kernels, variants);
}

void check_attention(const Tensor& q, const Tensor& k, const Tensor& v, const ScaledAttention& op, const Tensor& mask,
                     Variants variants = {}) {
  INFO(describe(q), " over ", describe(v));
  Sketch s;
  ValueIds inputs{s.input(q), s.input(k), s.input(v)};
  if (mask.type() != DType::undefined) inputs.push_back(s.input(mask));
  s.graph.outputs = {s.add(make_op(op), inputs)};
  const Wanted warpgroup{.kernel = "WarpgroupAttention",
                         .functions = {"warpgroup_attention"},
                         .precisions = {Precision::fp16, Precision::bf16},
                         .needs_sm_90 = true};
  check_variants(s, {warpgroup, {.kernel = "WarpAttention", .functions = {"flash_attention"}}}, variants);
}

void check_attention(const Shape& q, const Shape& v, const ScaledAttention& op, const Tensor& mask = {},
                     Variants variants = {}) {
  const Tensor queries = random(DType::f32, q);
  const Tensor keys = random(DType::f32, {v[0], v[1], v[2], q[3]});
  check_attention(queries, keys, random(DType::f32, v), op, mask, variants);
}

Sketch attention_sketch(const Shape& q, const Shape& v, const ScaledAttention& op, const Tensor& mask) {
  Sketch s;
  ValueIds inputs{s.input(q), s.input({v[0], v[1], v[2], q[3]}), s.input(v)};
  if (mask.type() != DType::undefined) inputs.push_back(s.input(mask));
  s.graph.outputs = {s.add("Neg", {s.add(make_op(op), inputs)})};  // So that attention's result has 16 bits.
  return s;
}

// A GEMM for which --tune tries a given tile.
struct Witness {
  std::string tile;              // How the launch's name starts.
  std::array<int64_t, 3> sizes;  // M, N and K.
  size_t variant;
  // Lower is better: first that the stages are reused and a persistent block gets several tiles, and then the work.
  std::pair<bool, int64_t> demerit;
};

// Every tile that the tile model offers for any GEMM of a wide range. No size is a
// multiple of a tile's. In the mma.sync kernel the count of stages is compiled in, so each count is added once.
std::map<std::string, Witness> find_tiles(cuda::TensorCores kind, Precision precision, int64_t taps,
                                          const cuda::Target& target) {
  const DType type = precision == Precision::fp16   ? DType::f16
                     : precision == Precision::bf16 ? DType::bf16
                                                    : DType::f32;
  std::map<std::string, Witness> tiles;
  const auto offer = [&](const std::string& name, const Witness& witness) {
    Witness& best = tiles.try_emplace(name, witness).first->second;
    if (witness.demerit < best.demerit) best = witness;
  };

  for (const int64_t m : {60, 100, 250, 500, 1000, 2000, 4100, 8200, 17000})
    for (const int64_t n : {24, 56, 88, 120, 184, 248, 504, 1000, 2040})
      for (const int64_t depth : {72, 200, 408, 840, 1688, 4104, 8200}) {
        const int64_t k = std::max<int64_t>(round_up(depth / taps, 8), 72);  // Of one tap.
        if (m * n * depth > int64_t{1} << 33) continue;
        const cuda::Gemm operands{.a = {0, type, Layout::dense({1, m, k})}, .b = {0, type, Layout::dense({1, n, k})}};
        const cuda::TileProblem gemm{
            .m = round_up(m, 64),
            .n = n,
            .k = k,
            .taps = taps,
            .element_bytes = operands.a.element_bytes(),
            .k_bytes = kind == cuda::TensorCores::warp ? 128 : cuda::warpgroup_k_bytes(operands),
            .operands = 1,
            .kind = kind,
            .exact = precision == Precision::model};
        const int64_t k_tiles = cuda::count_k_tiles(k * gemm.element_bytes, taps, gemm.k_bytes, kind);
        size_t variant = 0;
        for (const cuda::TileConfig& tile : cuda::rank_tiles(gemm, target)) {
          const bool thorough = tile.persistent
                                    ? tile.blocks(gemm.batch, m, n) > 2L * target.multiprocessors && k_tiles > 2
                                    : k_tiles / tile.split_k > tile.stages;
          const bool warp = kind == cuda::TensorCores::warp;
          const std::string name = fmt::format("{}<{}, {}, {},", warp ? "warp_gemm" : tile.warpgroup_kernel(), tile.m,
                                               tile.n, tile.cluster());
          const Witness witness{.tile = fmt::format("{} {},", name, warp ? tile.stages : tile.k_bytes),
                                .sizes = {m, n, k},
                                .variant = variant++,
                                .demerit = {!thorough, m * n * k}};
          offer(name + (tile.stores_partial_sums()    ? " in parts"
                        : tile.stationary_k_tiles > 0 ? " stationary"
                                                      : ""),
                witness);
          if (warp) offer(fmt::format("{} stages", tile.stages), witness);
        }
      }
  return tiles;
}

// An implicit GEMM of three taps, with a bias.
Sketch conv_sketch(const Tensor& image, const Tensor& weights) {
  Sketch s;
  const ValueId bias = s.constant(random(DType::f32, {weights.shape()[0]}));
  s.graph.outputs = {s.add("Conv", {s.input(image), s.constant(weights), bias}, {{"pads", Ints{0, 1, 0, 1}}})};
  return s;
}

// Without a GPU, this still proves that an H100 would be given each tile.
void check_every_tile(const std::string& op, cuda::TensorCores kind, Precision precision, size_t tiles_on_h100) {
  const Wanted wanted = kind == cuda::TensorCores::warp ? warp_gemm("Warp" + op) : warpgroup_gemm("Warpgroup" + op);
  const int64_t taps = op == "Conv" ? 3 : 1;
  const std::shared_ptr<Device> gpu = gpu_device();
  const bool is_simt = gpu && precision == Precision::model && !cuda::has_fast_tf32(target_of(*gpu));
  if (is_simt || (gpu && !wanted.applies(precision, target_of(*gpu).arch))) {
    case_state().skipped_gpu = true;
    return;
  }
  if (!gpu && compiling_devices().empty()) return;

  const cuda::Target target = gpu ? target_of(*gpu) : dry_backend(90, Compile::nothing)->target();
  const auto operand = [&](const Shape& shape, double size) {
    return gpu ? random(DType::f32, shape, -size, size) : Tensor(DType::f32, shape);
  };
  std::map<std::array<int64_t, 3>, Sketch> sketches;
  std::vector<Trial> trials;
  for (const auto& [name, witness] : find_tiles(kind, precision, taps, target)) {
    const auto [m, n, k] = witness.sizes;
    if (!sketches.contains(witness.sizes))
      sketches[witness.sizes] = taps > 1 ? conv_sketch(operand({2, k, 5, m / 10}, 1), operand({n, k, 1, taps}, 0.2))
                                         : gemm_sketch(operand({m, k}, 1), operand({k, n}, 0.2), true);
    trials.push_back({.sketch = &sketches[witness.sizes],
                      .precision = precision,
                      .wanted = wanted,
                      .variant = witness.variant,
                      .tile = witness.tile});
  }
  if (gpu) return run_on_gpu(std::move(trials));

  CHECK(trials.size() == tiles_on_h100);
  for (const Trial& trial : trials) {
    const std::string launch =
        planned_launch(*trial.sketch, precision, {.preferred_kernel = wanted.kernel, .variant = trial.variant});
    CHECK_MESSAGE(launch.starts_with(trial.tile), launch, " instead of ", trial.tile);
  }
}

TEST_CASE("every wgmma tile in fp16") { check_every_tile("MatMul", cuda::TensorCores::warpgroup, Precision::fp16, 78); }
TEST_CASE("every wgmma tile in bf16") { check_every_tile("MatMul", cuda::TensorCores::warpgroup, Precision::bf16, 78); }
TEST_CASE("every wgmma tile in tf32") { check_every_tile("MatMul", cuda::TensorCores::warpgroup, Precision::tf32, 79); }
TEST_CASE("every mma.sync tile in fp16") { check_every_tile("MatMul", cuda::TensorCores::warp, Precision::fp16, 35); }
TEST_CASE("every mma.sync tile in bf16") { check_every_tile("MatMul", cuda::TensorCores::warp, Precision::bf16, 35); }
TEST_CASE("every mma.sync tile in tf32") { check_every_tile("MatMul", cuda::TensorCores::warp, Precision::tf32, 35); }
TEST_CASE("every mma.sync tile in float32") {
  check_every_tile("MatMul", cuda::TensorCores::warp, Precision::model, 19);
}

TEST_CASE("every wgmma tile of a convolution in fp16") {
  check_every_tile("Conv", cuda::TensorCores::warpgroup, Precision::fp16, 77);
}
TEST_CASE("every wgmma tile of a convolution in bf16") {
  check_every_tile("Conv", cuda::TensorCores::warpgroup, Precision::bf16, 77);
}
TEST_CASE("every wgmma tile of a convolution in tf32") {
  check_every_tile("Conv", cuda::TensorCores::warpgroup, Precision::tf32, 76);
}
TEST_CASE("every mma.sync tile of a convolution in fp16") {
  check_every_tile("Conv", cuda::TensorCores::warp, Precision::fp16, 35);
}
TEST_CASE("every mma.sync tile of a convolution in bf16") {
  check_every_tile("Conv", cuda::TensorCores::warp, Precision::bf16, 35);
}
TEST_CASE("every mma.sync tile of a convolution in tf32") {
  check_every_tile("Conv", cuda::TensorCores::warp, Precision::tf32, 35);
}
TEST_CASE("every mma.sync tile of a convolution in float32") {
  check_every_tile("Conv", cuda::TensorCores::warp, Precision::model, 19);
}

TEST_CASE("GEMMs with split-K") { check_gemm({100, 1100}, {1100, 136}, true, 2); }
TEST_CASE("GEMMs with large tiles") { check_gemm({4500, 330}, {330, 1000}, true, 2); }
TEST_CASE("GEMMs of many tiles and odd widths") {
  check_gemm({4100, 72}, {72, 1001}, true, 6);
  check_gemm({40, 300, 40}, {40, 40, 200}, false, 6);
}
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
    check_variants(s, {{.kernel = "GatedProducts", .functions = any_gemm}}, variants);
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

TEST_CASE("convolutions with many kinds of tile") {
  check_conv({2, 72, 13, 11}, {80, 72, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}}, {12, true});
}
TEST_CASE("convolutions of many tiles") {
  check_conv({3, 40, 93, 91}, {88, 40, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}}, {8, true});
}
TEST_CASE("convolutions with strides, dilations and uneven pads") {
  check_conv({3, 24, 17, 20}, {40, 24, 3, 2},
             {{"pads", Ints{2, 0, 1, 3}}, {"strides", Ints{2, 3}}, {"dilations", Ints{1, 2}}});
  check_conv({2, 64, 14, 15}, {32, 64, 1, 1}, {{"strides", Ints{2, 2}}});
  check_conv({1, 32, 20, 20}, {8, 32, 3, 3}, {{"pads", Ints{36, 36, 36, 36}}, {"dilations", Ints{36, 36}}}, {1},
             {warp_gemm("WarpConv")});  // TMA cannot reach so far.
}
TEST_CASE("convolutions of few channels") {
  check_conv({2, 3, 33, 35}, {16, 3, 7, 7}, {{"pads", Ints{3, 3, 3, 3}}, {"strides", Ints{2, 2}}});
  check_conv({1, 1, 28, 28}, {8, 1, 5, 5}, {{"pads", Ints{2, 2, 2, 2}}}, {1});
  check_conv({2, 3, 35, 32}, {24, 3, 16, 16}, {{"strides", Ints{16, 16}}}, {1});
}
TEST_CASE("convolutions in one and three dimensions") {
  check_conv({2, 80, 101}, {48, 80, 3}, {{"pads", Ints{1, 1}}, {"strides", Ints{2}}});
  check_conv({1, 1, 640}, {30, 1, 256}, {{"strides", Ints{128}}}, {1});
  check_conv({2, 20, 5, 6, 7}, {12, 20, 3, 2, 3}, {{"pads", Ints{1, 0, 1, 1, 1, 0}}, {"strides", Ints{1, 2, 1}}});
}
TEST_CASE("convolutions in groups") {
  check_conv({2, 96, 9, 9}, {72, 32, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}, {"group", 3}});
  check_conv({2, 32, 9, 9}, {32, 4, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}, {"group", 8}});
  check_conv({2, 128, 9, 9}, {128, 4, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}, {"group", 32}});
  check_conv({2, 64, 9, 8}, {192, 1, 3, 3}, {{"strides", Ints{2, 2}}, {"group", 64}});

  // TMA needs groups that are multiples of 32 bytes.
  check_conv({1, 54, 4, 7, 6}, {54, 1, 3, 3, 3}, {{"pads", Ints(6, 1)}, {"group", 54}}, {}, {warp_gemm("WarpConv")});
  Wanted in_tf32 = warpgroup_gemm("WarpgroupConv");
  in_tf32.precisions = {Precision::tf32};
  check_conv({1, 88, 7, 9}, {44, 8, 1, 1}, {{"group", 11}}, {}, {in_tf32, warp_gemm("WarpConv")});
}
TEST_CASE("depthwise convolutions with every share") {
  const Wanted depthwise{.kernel = "DepthwiseConv", .functions = {"depthwise"}};
  check_conv({2, 24, 15, 13}, {24, 1, 5, 5}, {{"pads", Ints{2, 1, 2, 2}}, {"strides", Ints{2, 2}}, {"group", 24}},
             {12, true}, {depthwise});
  check_conv({2, 7, 50}, {7, 1, 4}, {{"pads", Ints{3, 0}}, {"dilations", Ints{2}}, {"group", 7}}, {2, true},
             {depthwise});
}

TEST_CASE("depthwise convolutions from tiles in shared memory") {
  const Wanted tiled{.kernel = "TiledDepthwiseConv", .functions = {"tiled_depthwise"}, .needs_sm_90 = true};
  const auto check = [&](const Shape& x, int64_t side, int64_t stride, const Ints& pads) {
    check_conv(x, {x[1], 1, side, side}, {{"pads", pads}, {"strides", Ints{stride, stride}}, {"group", int64_t{x[1]}}},
               {}, {tiled});
  };
  check({2, 16, 19, 21}, 3, 1, {1, 1, 1, 1});
  check({2, 40, 15, 13}, 5, 2, {2, 1, 2, 2});
  check({3, 72, 17, 9}, 7, 1, {3, 3, 3, 3});
  if (gpu_device()) check({24, 136, 57, 55}, 3, 2, {0, 1, 1, 0});  // A block has several tiles.
}

TEST_CASE("convolutions that reuse a tile for every tap") {
  Wanted halo = warpgroup_gemm("HaloConv");
  halo.functions = {"halo_conv"};
  const Attribute same{"pads", Ints{1, 1, 1, 1}};
  check_conv({1, 72, 13, 11}, {44, 72, 3, 3}, {same}, {1}, {halo});
  check_conv({2, 3, 33, 35}, {16, 3, 7, 7}, {{"pads", Ints{3, 3, 3, 3}}, {"strides", Ints{2, 2}}}, {1}, {halo});
  check_conv({1, 24, 12, 17}, {35, 24, 2, 5}, {{"pads", Ints{0, 3, 1, 1}}}, {1}, {halo});
  check_conv({2, 96, 9, 9}, {96, 32, 3, 3}, {same, {"group", 3}}, {1}, {halo});
  if (gpu_device()) check_conv({6, 32, 93, 91}, {88, 32, 3, 3}, {same}, {1}, {halo});  // A warpgroup has several tiles.
}

TEST_CASE("attention in persistent blocks") {
  const std::vector<Wanted> persistent{{.kernel = "PersistentAttention",
                                        .functions = {"persistent_attention"},
                                        .precisions = {Precision::fp16, Precision::bf16},
                                        .needs_sm_90 = true}};
  const auto check = [&](const Shape& q, const Shape& v, const ScaledAttention& op, const Tensor& mask) {
    INFO(describe(q), " over ", describe(v));
    check_variants(attention_sketch(q, v, op, mask), persistent, {2, true});
  };
  check({6, 24, 150, 16}, {6, 4, 300, 16}, {.scale = 0.4}, {});
  check({3, 48, 140, 72}, {3, 48, 200, 20}, {.scale = 0.2, .causal = true, .causal_offset = 60}, {});
  check({6, 48, 70, 8}, {6, 48, 130, 72}, {.scale = 0.3, .zero_masked_rows = true}, random(DType::boolean, {70, 130}));
}

TEST_CASE("MaskBits gives each of four lanes its two keys of every eight") {
  Tensor mask(DType::boolean, {2, 131});
  for (const int64_t key : {0, 3, 9, 127, 130, 131 + 128}) mask.set<double>(key, 1);
  const Doubles words{0b1001, 0b10, 0, 1U << 31U, 0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0};
  check_op(make_op(MaskBits{}), {.inputs = {mask}, .expected = {tensor(DType::u32, {2, 8}, words)}});
}

TEST_CASE("attention with every tile") {
  check_attention({2, 4, 150, 64}, {2, 2, 300, 64}, {.scale = 0.4}, {}, {5, true});
}
TEST_CASE("attention with masks") {
  Tensor keep = random(DType::boolean, {2, 1, 70, 130}, 0, 1);
  for (int64_t key = 0; key < 130; ++key) keep.set<double>(key, 0);
  check_attention({2, 3, 70, 40}, {2, 3, 130, 24}, {.scale = 0.3, .zero_masked_rows = true}, keep);
  check_attention({1, 2, 9, 128}, {1, 1, 77, 128}, {.scale = 0.1, .softcap = 2}, random(DType::f32, {77}));
  check_attention({1, 2, 140, 20}, {1, 2, 200, 6}, {.scale = 0.5, .causal = true, .causal_offset = 60});
}

TEST_CASE("a NaN or infinity in a masked key stays out where the mask replaces scores") {
  const Tensor q = random(DType::f32, {1, 2, 70, 32});
  const Tensor v = random(DType::f32, {1, 2, 150, 32});
  Tensor k = random(DType::f32, {1, 2, 150, 32});
  Tensor keep = full(DType::boolean, {150}, 1);
  Tensor bias = random(DType::f32, {150});
  for (const auto& [key, poison] : {std::pair<int64_t, double>{3, NAN}, {77, INFINITY}, {149, -INFINITY}}) {
    k.set<double>(key * 32 + 5, poison);
    keep.set<double>(key, 0);
    bias.set<double>(key, key == 3 ? -3e38 : -HUGE_VAL);
  }
  check_attention(q, k, v, {.scale = 0.2, .mask_replaces = true}, keep, {1});
  check_attention(q, k, v, {.scale = 0.2, .mask_replaces = true}, bias, {1});
  // Where the mask is added instead, the first head is all NaN, or all zeros if the graph clears such rows.
  check_attention(q, k, v, {.scale = 0.2}, keep, {1});
  check_attention(q, k, v, {.scale = 0.2, .zero_nan_rows = true}, keep, {1});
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

TEST_CASE("ScaledAttention lets a NaN through only as its flags say") {
  const Tensor q = floats({1, 1, 2, 2}, {0, 0, 0, 0});
  const Tensor k = floats({1, 1, 2, 2}, {NAN, 0, 0, 0});
  const Tensor v = floats({1, 1, 2, 2}, {1, 2, 3, 6});
  const Tensor keep = tensor(DType::boolean, {2, 2}, {0, 1, 1, 1});
  const auto check = [&](const ScaledAttention& op, const Doubles& expected) {
    check_op(make_op(op), {.inputs = {q, k, v, keep}, .expected = {floats({1, 1, 2, 2}, expected)}});
  };
  check({.zero_masked_rows = true}, {NAN, NAN, NAN, NAN});
  check({.zero_nan_rows = true}, {0, 0, 0, 0});
  check({.mask_replaces = true}, {3, 6, NAN, NAN});
  check({.zero_nan_rows = true, .mask_replaces = true}, {3, 6, 0, 0});
}

}  // namespace
}  // namespace ortx::test
