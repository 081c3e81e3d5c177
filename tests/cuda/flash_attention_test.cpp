// The kernels for attention over many queries.
#include "registry/ops/internal/mask_bits.h"
#include "registry/ops/internal/scaled_attention.h"
#include "tests/support/variants.h"

namespace ortx::test {
namespace {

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

TEST_CASE("attention in persistent blocks") {
  const std::vector<Wanted> persistent{{.kernel = "PersistentAttention",
                                        .functions = {"persistent_attention"},
                                        .precisions = {Precision::fp16, Precision::bf16},
                                        .needs_sm_90 = true}};
  const auto check = [&](const Shape& q, const Shape& v, const ScaledAttention& op, const Tensor& mask) {
    INFO(describe(q), " over ", describe(v));
    Sketch s;
    ValueIds inputs{s.input(q), s.input({v[0], v[1], v[2], q[3]}), s.input(v)};
    if (mask.type() != DType::undefined) inputs.push_back(s.input(mask));
    s.graph.outputs = {s.add("Neg", {s.add(make_op(op), inputs)})};  // So that attention's result has 16 bits.
    check_variants(s, persistent, {2, true});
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
