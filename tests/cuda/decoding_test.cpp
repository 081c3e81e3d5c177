// The kernels of a decoder's step: products of few rows, packed weights, and attention over a KV cache.
#include "engine/graph/reference.h"
#include "engine/plan/execution.h"
#include "registry/ops/microsoft/decoder.h"
#include "tests/devices/backends.h"
#include "tests/support/devices.h"
#include "tests/support/sketch.h"

namespace ortx::test {
namespace {

Tolerance tolerance_of(DType type) {
  const double error = type == DType::f16 ? 4e-3 : 3e-2;
  return {error, error};
}

OpPtr microsoft_op(std::string_view name, std::vector<Attribute> attributes, size_t inputs, size_t outputs = 1) {
  return bind_operator(*operator_table().find(kMicrosoftDomain, name), {std::move(attributes), inputs, outputs}, 1);
}

bool launches(const Sketch& sketch, std::string_view kernel, int arch) {
  return std::ranges::any_of(record_launches(sketch.graph, sketch.inputs, {}, arch),
                             [&](const LaunchInfo& launch) { return launch.kernel.starts_with(kernel); });
}

// On the GPU with each of the kernel's variants. An A100 and an H100 must both be given that kernel.
void check_on_gpu(const Sketch& sketch, std::string_view kernel, DType type, size_t variants) {
  for (const int arch : {80, 90})
    CHECK_MESSAGE(launches(sketch, kernel, arch), kernel, " is not launched on sm_", arch);
  const auto graph = std::make_shared<const Graph>(sketch.graph);
  for (const auto& device : compiling_devices()) Execution(graph, device).enqueue(sketch.inputs);
  if (!gpu_device()) return;

  const Values expected = run_reference(sketch.graph, sketch.inputs);
  for (size_t variant = 0; variant < variants; ++variant) {
    const Values results = Execution(graph, gpu_device({.variant = variant})).run(sketch.inputs);
    for (size_t i = 0; i < expected.size(); ++i)
      check_close(results[i].tensor(), expected[i].tensor(), tolerance_of(type));
  }
}

TEST_CASE("products of up to 16 rows, with an epilogue") {
  for (const auto& [type, m, n, k] :
       {std::tuple{DType::f16, 1, 960, 576}, {DType::f16, 16, 130, 4104}, {DType::bf16, 9, 1001, 72}}) {
    INFO(m, " x ", n, " x ", k);
    Sketch s;
    const ValueId product = s.add("MatMul", {s.input(random(type, {m, 1, k})), s.constant(random(type, {k, n}))});
    s.graph.outputs = {s.add("Add", {product, s.input(random(type, {m, 1, n}))})};
    check_on_gpu(s, "skinny_gemm", type, 3);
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

TEST_CASE("packed weights of 2, 4 and 8 bits, for few rows and for many") {
  for (const Packing& packing : {Packing{DType::f16, 4, 32, DType::undefined, 1},
                                 {DType::f16, 4, 16, DType::u8, 16},
                                 {DType::f16, 4, 128, DType::f16, 3},
                                 {DType::bf16, 4, 32, DType::u8, 40},
                                 {DType::f16, 8, 64, DType::u8, 2},
                                 {DType::f16, 2, 16, DType::u8, 5},
                                 {DType::f16, 4, 32, DType::u8, 100}}) {
    INFO(packing.bits, " bits in blocks of ", packing.block, ", ", packing.rows, " rows");
    check_on_gpu(packed_product(packing, 70, 4160), packing.rows > 64 ? "expand_weights" : "skinny_gemm", packing.type,
                 3);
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
    if (!step.packed) operands[i] = token(step.kv_heads);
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
