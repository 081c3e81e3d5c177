// The kernels of a decoder's step: products of few rows, packed weights, and attention over a KV cache.
#include <set>

#include "engine/graph/reference.h"
#include "engine/plan/execution.h"
#include "registry/ops/internal/scaled_attention.h"
#include "registry/ops/microsoft/decoder.h"
#include "tests/devices/backends.h"
#include "tests/support/devices.h"
#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

Tolerance tolerance_of(DType type) {
  const double error = type == DType::f32 ? 1e-4 : type == DType::f16 ? 4e-3 : 3e-2;
  return {error, error};
}

OpPtr microsoft_op(std::string_view name, std::vector<Attribute> attributes, size_t inputs, size_t outputs = 1) {
  return bind_operator(*operator_table().find(kMicrosoftDomain, name), {std::move(attributes), inputs, outputs}, 1);
}

bool launches(const Sketch& sketch, std::string_view kernel, int arch) {
  return std::ranges::any_of(record_launches(sketch.graph, sketch.inputs, {}, arch),
                             [&](const LaunchInfo& launch) { return launch.kernel.starts_with(kernel); });
}

// On the GPU with each of the kernel's variants. An A100 and an H100 must both be given that kernel, unless the A100's
// is named. The first case of each kernel and type is also compiled for every architecture.
void check_on_gpu(const Sketch& sketch, const std::string& kernel, DType type, size_t variants,
                  const std::string& on_sm_80 = "") {
  CHECK_MESSAGE(launches(sketch, kernel, 90), kernel, " is not launched on sm_90");
  CHECK_MESSAGE(launches(sketch, on_sm_80.empty() ? kernel : on_sm_80, 80), kernel, " is not launched on sm_80");
  const auto graph = std::make_shared<const Graph>(sketch.graph);
  static std::set<std::tuple<std::string, std::string, DType>> compiled;
  if (compiled.emplace(doctest::getContextOptions()->currentTest->m_name, kernel, type).second)
    for (const auto& device : compiling_devices()) Execution(graph, device).enqueue(sketch.inputs);
  if (!gpu_device()) return;

  const Values expected = run_reference(sketch.graph, sketch.inputs);
  for (size_t variant = 0; variant < variants; ++variant) {
    INFO("variant ", variant);
    const Values results = Execution(graph, gpu_device({.variant = variant})).run(sketch.inputs);
    for (size_t i = 0; i < expected.size(); ++i)
      check_close(results[i].tensor(), expected[i].tensor(), tolerance_of(type));
  }
}

TEST_CASE("products of up to 16 rows, with an epilogue") {
  for (const auto& [type, m, n, k] : {std::tuple{DType::f16, 1, 960, 576},
                                      {DType::f16, 16, 130, 4104},
                                      {DType::bf16, 9, 1001, 72},
                                      {DType::f32, 3, 1000, 1544},
                                      {DType::f16, 1, 40001, 8},
                                      {DType::f16, 1, 24, 20000},
                                      {DType::f16, 7, 5000, 3000}}) {
    INFO(m, " x ", n, " x ", k);
    Sketch s;
    const ValueId product = s.add("MatMul", {s.input(random(type, {m, 1, k})), s.constant(random(type, {k, n}))});
    s.graph.outputs = {s.add("Add", {product, s.input(random(type, {m, 1, n}))})};
    check_on_gpu(s, "skinny_gemm", type, 4);
  }
}

struct Packing {
  DType type;
  int64_t bits;
  int64_t block;
  DType zero_points;
  int64_t rows;
};

Sketch packed_product(const Packing& packing, int64_t n, int64_t k) {
  const int64_t blocks = ceil_div(k, packing.block);
  Sketch s;
  ValueIds operands{s.input(random(packing.type, {packing.rows, k})),
                    s.constant(random(DType::u8, {n, blocks, packing.block * packing.bits / 8}, 0, 255)),
                    s.constant(random(packing.type, {n, blocks}, 0.01, 0.05))};
  if (packing.zero_points == DType::u8)
    operands.push_back(s.constant(random(DType::u8, {n, ceil_div(blocks * packing.bits, 8)}, 0, 255)));
  else if (packing.zero_points != DType::undefined)
    operands.push_back(s.constant(random(packing.type, {n, blocks}, 0, 3)));
  const OpPtr op = microsoft_op(
      "MatMulNBits", {{"K", k}, {"N", n}, {"bits", packing.bits}, {"block_size", packing.block}}, operands.size());
  s.graph.outputs = {s.add("Neg", {s.add(op, operands)})};
  return s;
}

TEST_CASE("packed weights of 2, 4 and 8 bits, for few rows") {
  for (const Packing& packing : {Packing{DType::f16, 4, 32, DType::undefined, 1},
                                 {DType::f16, 4, 64, DType::u8, 1},
                                 {DType::f16, 4, 512, DType::u8, 1},
                                 {DType::f16, 4, 16, DType::u8, 1},
                                 {DType::f16, 4, 16, DType::u8, 16},
                                 {DType::f16, 4, 128, DType::f16, 3},
                                 {DType::bf16, 4, 32, DType::u8, 40},
                                 {DType::f16, 8, 64, DType::u8, 2},
                                 {DType::f16, 2, 16, DType::u8, 5},
                                 {DType::f16, 4, 512, DType::u8, 4},
                                 {DType::f32, 4, 32, DType::u8, 1},
                                 {DType::f32, 8, 32, DType::f32, 9}}) {
    INFO(packing.bits, " bits in blocks of ", packing.block, ", ", packing.rows, " rows");
    check_on_gpu(packed_product(packing, 70, 4168), "skinny_gemm", packing.type, 4);
  }
  // A block has its multiprocessor to itself, and a cluster of two, and then of four, shares out K.
  for (const int64_t k : {8192, 9000})
    check_on_gpu(packed_product({DType::f16, 4, 32, DType::undefined, 13}, 300, k), "skinny_gemm", DType::f16, 2);
  // So many weights get 16 warps on each multiprocessor.
  for (const int64_t rows : gpu_device() ? Ints{1, 9} : Ints{})
    check_on_gpu(packed_product({DType::f16, 4, 32, DType::u8, rows}, 12001, 2120), "skinny_gemm", DType::f16, 2);
}

TEST_CASE("packed weights for a prompt") {
  for (const Packing& packing : {Packing{DType::f16, 4, 32, DType::undefined, 300},
                                 {DType::f16, 4, 16, DType::u8, 65},
                                 {DType::f16, 4, 256, DType::u8, 100}}) {
    INFO("blocks of ", packing.block, ", ", packing.rows, " rows");
    check_on_gpu(packed_product(packing, 200, 1096), "prompt_gemm", packing.type, 6, "expand_weights");
  }
  for (const Packing& packing : {Packing{DType::bf16, 8, 64, DType::u8, 100}, {DType::f32, 4, 32, DType::u8, 100}})
    check_on_gpu(packed_product(packing, 300, 264), "expand_weights", packing.type, 1);
}

TEST_CASE("a prompt times large weights") {
  Sketch s;
  const ValueId product =
      s.add("MatMul", {s.input(random(DType::f16, {300, 4104})), s.constant(random(DType::f16, {4104, 1032}))});
  s.graph.outputs = {s.add("Add", {product, s.input(random(DType::f16, {300, 1032}))})};
  check_on_gpu(s, "prompt_gemm", DType::f16, 6, "warp_gemm");
}

TEST_CASE("a prompt's gated products are one launch") {
  Sketch s;
  const ValueId x = s.input(random(DType::f16, {300, 1032}));
  const auto product = [&] { return s.add("MatMul", {x, s.constant(random(DType::f16, {1032, 2056}, -0.1, 0.1))}); };
  const ValueId gate = s.add("Sigmoid", {product()});
  s.graph.outputs = {s.add("Mul", {gate, product()})};
  CHECK(record_launches(s.graph, s.inputs).size() == 1);
  check_on_gpu(s, "warpgroup_gemm", DType::f16, 1, "warp_gemm");
}

TEST_CASE("a step's norm and gated products are one launch") {
  for (const auto& [type, batch, k, norm] : {std::tuple{DType::f16, 1, 576, "RMSNormalization"},
                                             {DType::f16, 16, 4104, "RMSNormalization"},
                                             {DType::f32, 1, 2568, "LayerNormalization"},
                                             {DType::f32, 5, 384, "LayerNormalization"}}) {
    INFO(norm, " of ", batch, " x ", k);
    Sketch s;
    ValueIds operands{s.input(random(type, {batch, 1, k}, 1, 3)), s.constant(random(type, {k}))};
    if (type == DType::f32) operands.push_back(s.constant(random(type, {k})));
    const ValueId x = s.add(norm, operands);
    const auto product = [&] { return s.add("MatMul", {x, s.constant(random(type, {k, 1100}, -0.05, 0.05))}); };
    const ValueId gate = product();
    s.graph.outputs = {s.add("Mul", {s.add("Mul", {gate, s.add("Sigmoid", {gate})}), product()})};
    CHECK(std::ranges::count_if(record_launches(s.graph, s.inputs, {}, 90), [](const LaunchInfo& launch) {
            return launch.kernel.starts_with("skinny_gemm");
          }) == 1);
    CHECK(launches(s, "normalize", 90) == (batch > 1));
    check_on_gpu(s, "skinny_gemm", type, 4);
  }
}

TEST_CASE("a tied embedding and the logits share one copy of their weights") {
  Sketch s;
  const Tensor weights = random(DType::f16, {256, 4000});
  const ValueId table = s.constant(weights);
  const ValueId rows = s.add("Gather", {s.transpose(table, {1, 0}), s.input(int64s({3}, {5, 3999, 0}))});
  s.graph.outputs = {s.add("MatMul", {rows, table})};
  const auto device = cuda::make_device(dry_backend(90, Compile::nothing));
  Execution execution(std::make_shared<const Graph>(s.graph), device);
  execution.enqueue(s.inputs);
  CHECK(device->bytes_in_use() < 3 * weights.byte_size() / 2);
  check_on_gpu(s, "skinny_gemm", DType::f16, 1);
}

TEST_CASE("one query over many keys, with a mask and a count of keys") {
  for (const auto& [type, heads, kv_heads, width, keys] : {std::tuple{DType::f16, 9, 3, 64, 130},
                                                           {DType::f32, 6, 6, 64, 1500},
                                                           {DType::f16, 8, 1, 256, 300},
                                                           {DType::bf16, 12, 1, 96, 2000}}) {
    INFO(heads, " heads of ", width, " over ", keys, " keys");
    const int64_t count = keys / 2;
    Tensor mask = random(DType::f32, {2, 1, 1, keys}, -3, 0);
    for (int64_t key = count; key < keys; ++key) mask.set(key, -HUGE_VAL);
    for (int64_t key = 0; key < keys; ++key) mask.set(keys + key, -3.4e38);  // All as low, so all count alike.
    Sketch s;
    const auto cache = [&] {
      return s.transpose(s.input(random(type, {2, keys, kv_heads, width}, -2, 2)), {0, 2, 1, 3});
    };
    s.graph.outputs = {s.add(make_op(ScaledAttention{.scale = 0.1}),
                             {s.input(random(type, {2, heads, 1, width}, -2, 2)), cache(), cache(), s.input(mask),
                              s.input(Tensor::of(DType::i64, {2}, Ints{count, keys}))})};
    check_on_gpu(s, "one_query_attention", type, 1);
  }
}

TEST_CASE("TensorScatter writes in place where the caller offers its cache") {
  Sketch s;
  s.graph.outputs = {
      s.add("TensorScatter",
            {s.input({2, 3, 10, 8}), s.input({2, 3, 2, 8}), s.input(Tensor::of(DType::i64, {2}, Ints{9, 4}))},
            {{"mode", "circular"}})};
  const Values expected = run_reference(s.graph, s.inputs);
  for (const auto& device : running_devices()) {
    Execution execution(std::make_shared<const Graph>(s.graph), device);
    const Values inputs = execution.upload(s.inputs);
    const Values results = execution.enqueue(inputs, [&](size_t, const Tensor&) { return inputs[0].tensor(); });
    CHECK(results[0].tensor().bytes() == inputs[0].tensor().bytes());
    CHECK(identical(execution.download(results)[0].tensor(), expected[0].tensor()));
  }
}

TEST_CASE("packed weights stay packed on the device") {
  const Sketch s = packed_product({DType::f16, 4, 32, DType::u8, 2}, 520, 128);
  check_graph(s.graph, s.inputs, {}, tolerance_of(DType::f16));

  const Sketch large = packed_product({DType::f16, 4, 32, DType::undefined, 1}, 1024, 1024);
  const auto device = cuda::make_device(dry_backend(90, Compile::nothing));
  Execution execution(std::make_shared<const Graph>(large.graph), device);
  execution.run(large.inputs);
  CHECK(device->bytes_in_use() < 1024 * (512 + 64) * 1.15);
}

TEST_CASE("blocked DequantizeLinear before MatMul keeps its weights packed") {
  for (const auto& [type, axis, has_zeros] :
       {std::tuple{DType::i4, 0, false}, {DType::u4, 0, false}, {DType::u4, 1, true}, {DType::i8, 0, true}}) {
    INFO(fmt::format("{} along axis {}", type, axis));
    const int64_t n = 520;
    const int64_t k = 136;
    const auto oriented = [&](int64_t length) { return axis == 0 ? Shape{length, n} : Shape{n, length}; };
    const double lowest = is_signed_integer(type) ? -8 : 0;
    const Tensor codes = random(type, oriented(k), lowest, lowest + 15);
    const Tensor scales = random(DType::f16, oriented(5), 0.01, 0.05);
    const Tensor zeros = has_zeros ? random(type, oriented(5), lowest, lowest + 15) : Tensor(type, oriented(5));
    Tensor weights(DType::f16, {k, n});
    for (int64_t i = 0; i < k * n; ++i) {
      const auto at = [&](int64_t row, int64_t length) { return axis == 0 ? row * n + i % n : i % n * length + row; };
      const int64_t block = at(i / n / 32, 5);
      weights.set(i, (codes.at<double>(at(i / n, k)) - zeros.at<double>(block)) * scales.at<double>(block));
    }

    Sketch s;
    ValueIds operands{s.constant(codes), s.constant(scales)};
    if (has_zeros) operands.push_back(s.constant(zeros));
    const ValueId expanded = s.add("DequantizeLinear", operands, {{"axis", axis}, {"block_size", 32}});
    s.graph.outputs = {axis == 0 ? expanded : s.transpose(expanded, {1, 0})};
    CHECK(identical(run_reference(s.graph, {})[0].tensor(), weights));

    s.graph.outputs = {s.add("MatMul", {s.input(random(DType::f16, {2, k})), s.graph.outputs[0]})};
    const auto device = cuda::make_device(dry_backend(90, Compile::nothing));
    Execution execution(std::make_shared<const Graph>(s.graph), device);
    execution.run(s.inputs);
    CHECK(device->bytes_in_use() < n * k * (bits_of(type) + 4) / 8);
    check_on_gpu(s, "skinny_gemm", DType::f16, 1);
  }
}

struct DecodeStep {
  DType type = DType::f16;
  int64_t heads = 9;
  int64_t kv_heads = 3;
  int64_t width = 64;
  int64_t held = 40;
  int64_t total = 41;
  Ints positions{40};
  std::vector<Attribute> attributes;
  bool packed = true;
  bool sinks = false;
  bool shares_cache = false;
};

Sketch decode_step(const DecodeStep& step) {
  const int64_t batch = std::ssize(step.positions);
  Sketch s;
  const auto token = [&](int64_t heads) { return s.input(random(step.type, {batch, 1, heads * step.width}, -2, 2)); };
  const auto cache = [&] { return s.input(random(step.type, {batch, step.kv_heads, step.held, step.width}, -2, 2)); };
  ValueIds operands(GroupQueryAttention::kSinks + 1, kNoValue);
  operands[GroupQueryAttention::kPastKey] = cache();
  operands[GroupQueryAttention::kPastValue] = cache();
  operands[GroupQueryAttention::kQuery] = token(step.heads + (step.packed ? 2 * step.kv_heads : 0));
  for (const size_t i : {GroupQueryAttention::kKey, GroupQueryAttention::kValue})
    if (!step.packed)
      operands[i] =
          step.shares_cache ? s.input(Tensor(step.type, {batch, 0, step.kv_heads * step.width})) : token(step.kv_heads);
  operands[GroupQueryAttention::kLastPositions] = s.input(Tensor::of(DType::i32, {batch}, step.positions));
  operands[GroupQueryAttention::kTotalLength] = s.input(Tensor::of(DType::i32, {}, Ints{step.total}));
  for (const size_t i : {GroupQueryAttention::kCosines, GroupQueryAttention::kSines})
    operands[i] = s.constant(random(step.type, {step.total, step.packed ? step.width / 2 : 8}));
  if (step.sinks) operands[GroupQueryAttention::kSinks] = s.constant(random(step.type, {step.heads}, 0, 4));

  std::vector<Attribute> attributes = step.attributes;
  attributes.insert(attributes.end(), {{"num_heads", step.heads}, {"kv_num_heads", step.kv_heads}, {"do_rotary", 1}});
  const OpPtr op = microsoft_op("GroupQueryAttention", attributes, operands.size(), 3);
  s.graph.outputs = s.graph.nodes.emplace_back(make_node(s.graph, op, operands, 3)).outputs;
  return s;
}

TEST_CASE("one token of attention over a KV cache") {
  const std::vector<DecodeStep> steps{
      {},
      {.held = 3000, .total = 3000, .positions = {0, 511, 512, 2999}},
      {.type = DType::bf16,
       .heads = 16,
       .kv_heads = 1,
       .width = 128,
       .held = 1500,
       .total = 1400,
       .positions = {1399, 7}},
      {.heads = 4,
       .kv_heads = 4,
       .width = 80,
       .held = 900,
       .total = 900,
       .positions = {899, 3},
       .attributes = {{"local_window_size", 600}, {"softcap", 3.0}},
       .packed = false},
      {.heads = 8, .kv_heads = 2, .width = 32, .attributes = {{"rotary_interleaved", 1}}, .sinks = true},
      {.type = DType::f32, .held = 700, .total = 700, .positions = {699, 3}, .sinks = true},
      {.heads = 4, .kv_heads = 1, .width = 256, .held = 300, .total = 301, .positions = {300}},
      {.total = 40, .positions = {39, 5}, .packed = false, .shares_cache = true},
      {.heads = 64,
       .kv_heads = 64,
       .held = 700,
       .total = 700,
       .positions = {699, 20, 600}},  // Too many caches to split, as on sm_80.
  };
  for (const DecodeStep& step : steps) {
    INFO(step.heads, " heads of ", step.width, " over ", step.held, " keys");
    check_on_gpu(decode_step(step), "decode_attention", step.type, 1);
  }
}

TEST_CASE("a KV cache is extended in place, and its unused tail is neither read nor written") {
  const auto gpu = gpu_device();
  if (!gpu) return;
  Sketch s = decode_step({.held = 64, .total = 64, .positions = {20}});
  const Values expected = run_reference(s.graph, s.inputs);
  const auto is_in_tail = [](int64_t i) { return i / 64 % 64 > 20; };
  for (const size_t input : {0, 1}) {
    Tensor cache = s.inputs[input].tensor();
    for (int64_t i = 0; i < cache.size(); ++i)
      if (is_in_tail(i)) cache.set(i, std::nan(""));
  }

  Execution execution(std::make_shared<const Graph>(s.graph), gpu);
  const Values inputs = execution.upload(s.inputs);
  const Values results =
      execution.enqueue(inputs, [&](size_t i, const Tensor&) { return i == 0 ? Tensor{} : inputs[i - 1].tensor(); });
  const Values on_host = execution.download(results);
  check_close(on_host[0].tensor(), expected[0].tensor(), tolerance_of(DType::f16));
  for (const size_t output : {1, 2}) {
    CHECK(results[output].tensor().bytes() == inputs[output - 1].tensor().bytes());
    Tensor wanted = expected[output].tensor();
    for (int64_t i = 0; i < wanted.size(); ++i)
      if (is_in_tail(i)) wanted.set(i, std::nan(""));
    check_close(on_host[output].tensor(), wanted, tolerance_of(DType::f16));
  }
}

TEST_CASE("an output goes into the caller's memory, but never over an input that is still needed") {
  Sketch s;
  const ValueId x = s.input({16, 16});
  s.graph.outputs = {s.add("Neg", {s.transpose(x, {1, 0})}), s.add("Relu", {x})};
  const Values expected = run_reference(s.graph, s.inputs);
  for (const auto& device : running_devices()) {
    Execution execution(std::make_shared<const Graph>(s.graph), device);
    const Values inputs = execution.upload(s.inputs);
    const Tensors offered{inputs[0].tensor(), execution.upload(s.inputs)[0].tensor()};
    const Values results = execution.enqueue(inputs, [&](size_t i, const Tensor&) { return offered[i]; });
    CHECK(results[0].tensor().bytes() != offered[0].bytes());
    CHECK(results[1].tensor().bytes() == offered[1].bytes());
    const Values on_host = execution.download(results);
    for (size_t i = 0; i < expected.size(); ++i) CHECK(identical(on_host[i].tensor(), expected[i].tensor()));
  }
}

}  // namespace
}  // namespace ortx::test
