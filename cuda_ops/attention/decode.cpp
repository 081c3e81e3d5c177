// Attention for one new token. GroupQueryAttention is taken whole, and every other spelling as ScaledAttention.
#include "cuda_ops/attention/decode_arguments.cuh"
#include "cuda_ops/fields.h"
#include "cuda_ops/kernel.h"
#include "cuda_ops/matrix/gemm.h"
#include "cuda_ops/matrix/operands.h"
#include "cuda_ops/ops/helpers/rows.h"
#include "registry/ops/internal/scaled_attention.h"
#include "registry/ops/microsoft/decoder.h"

namespace ortx::cuda {
namespace {

using Gqa = GroupQueryAttention;

constexpr int64_t kMostSplits = 8;  // More would spend longer merging than reading.
constexpr int64_t kLongestCache = 1 << 30;

// The query heads that share a KV head.
struct HeadGroup {
  DType type;
  int64_t heads;
  int64_t width;

  bool on_tensor_cores() const { return device::decodes_on_tensor_cores(bits_of(type) / 8, width); }

  Verdict fits(const Target& target) const {
    if (width % 8 != 0 || width == 0 || width > 256)
      return no("the kernel for decoding takes widths in eights up to 256");
    if (heads > (on_tensor_cores() ? 16 : 8) || device::decode_shared_bytes(heads, width) > target.shared_bytes)
      return no("too many heads share a KV head for the kernel for decoding");
    return yes();
  }

  // Enough blocks for two on each multiprocessor. The cache's length plays no part, so neither does its capacity.
  Grid grid(Size caches, const Target& target) const {
    const int64_t most = std::min<int64_t>(target.largest_cluster, kMostSplits);
    const int64_t splits = power_of_two_below(larger(smaller(2 * target.multiprocessors / caches, most), 1));
    return {.blocks = {caches * splits, 1, 1},
            .threads = 32 * device::kDecodeWarps,
            .shared_bytes = device::decode_shared_bytes(heads, width),
            .cluster = {static_cast<int>(splits), 1, 1},
            .blocks_per_multiprocessor = (on_tensor_cores() ? width <= 64 : heads <= 2) ? 2 : 1};
  }

  std::string kernel(std::string_view name, const Grid& grid, double softcap) const {
    return fmt::format("{}<{}, {}, {}, {}>", name, heads, width, grid.cluster[0], softcap > 0);
  }
};

struct DecodeAttention {
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};

  static Verdict claims(const Gqa& op, const Inputs& inputs, const Outputs& outputs, const Target& target) {
    if (inputs.shape(Gqa::kQuery)[1] != 1) return no("the kernel for decoding takes one token at a time");
    if (!inputs.has(Gqa::kPastKey) || !inputs.has(Gqa::kPastValue) || inputs[Gqa::kPastKey].size() == 0 ||
        inputs.shape(Gqa::kPastKey) != inputs.shape(Gqa::kPastValue) || !outputs.has(0) ||
        outputs.has(1) != outputs.has(2) || !(outputs.has(1) || Gqa::shares_cache(inputs)))
      return no("there is no KV cache to extend");
    for (const size_t input : {Gqa::kScoreBias, Gqa::kQueryNorm, Gqa::kKeyNorm, Gqa::kQueryLengths})
      if (inputs.has(input)) return no("the kernel for decoding takes no bias, norms or query lengths");
    if (!op.causal || outputs.has(3)) return no("the kernel for decoding is causal, and gives no scores");
    if (inputs.has(Gqa::kPositions) &&
        (inputs[Gqa::kPositions].size() != inputs.shape(Gqa::kQuery)[0] || inputs[Gqa::kTotalLength].sizes()[0] == 1))
      return no("the positions are not one for each sequence");

    if (larger(inputs.shape(Gqa::kPastKey)[2], inputs[Gqa::kTotalLength].sizes()[0]) > kLongestCache)
      return no("the cache is too long for 32-bit positions");
    return HeadGroup{inputs[Gqa::kQuery].type(), op.heads / op.kv_heads, inputs.shape(Gqa::kPastKey)[3]}.fits(target);
  }

  static void launch(const Gqa& op, Launcher& gpu) {
    const DType type = gpu.inputs()[Gqa::kQuery].type();
    const Array past_k = gpu.convert(gpu.stored_input(Gqa::kPastKey), type, iota(4));
    const Array past_v = gpu.convert(gpu.stored_input(Gqa::kPastValue), type, iota(4));
    const int64_t width = past_k.shape()[3];
    const bool shares = Gqa::shares_cache(gpu.inputs());
    const auto token = [&](size_t i) {
      const Array& stored = gpu.stored_input(i);
      return stored.type == type && stored.layout.strides.back() == 1 ? stored : gpu.input(i);
    };
    const Array q = token(Gqa::kQuery);
    const auto part = [&](size_t i, int64_t first_head) {
      if (shares) return q.sliced(2, 0, op.kv_heads * width);  // Never used.
      return gpu.inputs().has(i) ? token(i) : q.sliced(2, first_head * width, op.kv_heads * width);
    };
    const Array k = part(Gqa::kKey, op.heads);
    const Array v = part(Gqa::kValue, op.heads + op.kv_heads);
    const Array present_k = gpu.outputs().has(1) ? gpu.output(1) : past_k;
    const Array present_v = gpu.outputs().has(2) ? gpu.output(2) : past_v;

    using Task = device::DecodeTask<std::byte>;  // The element type does not change its layout.
    Fields<Task> task(fmt::format("DecodeTask<{}>", device_name(q.type)));
    task.set(&Task::q, q);
    task.set(&Task::k, k);
    task.set(&Task::v, v);
    task.set(&Task::q_stride, q.layout.strides[0]);
    task.set(&Task::k_stride, k.layout.strides[0]);
    task.set(&Task::v_stride, v.layout.strides[0]);
    task.set(&Task::y, gpu.output(0));

    task.set(&Task::past_k, past_k);
    task.set(&Task::past_v, past_v);
    task.set(&Task::present_k, present_k);
    task.set(&Task::present_v, present_v);
    task.set(&Task::last_positions, gpu.input(Gqa::kLastPositions));
    task.set(&Task::appends, shares ? 0 : 1);
    task.set(&Task::kv_heads, op.kv_heads);
    task.set(&Task::held, past_k.shape()[2]);
    task.set(&Task::capacity, present_k.shape()[2]);
    task.set(&Task::total, gpu.inputs()[Gqa::kTotalLength].sizes()[0]);
    task.set(&Task::window, op.window < 0 ? kLongestCache : std::min(op.window, kLongestCache));

    if (op.rotates) {
      const Array cosines = gpu.input(Gqa::kCosines);
      task.set(&Task::cosines, cosines);
      task.set(&Task::sines, gpu.input(Gqa::kSines));
      task.set(&Task::rotary_positions, gpu.input(Gqa::kPositions));
      task.set(&Task::table_rows, smaller(cosines.shape()[0], INT32_MAX));
      task.set(&Task::rotary_pairs, cosines.shape()[1]);
      task.set(&Task::interleaved, op.interleaved ? 1 : 0);
    }
    task.set(&Task::sinks, gpu.input(Gqa::kSinks));
    task.set(&Task::has_sink, op.smooth || gpu.inputs().has(Gqa::kSinks) ? 1 : 0);
    task.set(&Task::scale, op.scale != 0 ? op.scale : 1 / std::sqrt(static_cast<double>(width)));
    task.set(&Task::softcap, op.softcap);

    const Size caches = past_k.shape()[0] * op.kv_heads;
    const HeadGroup group{type, op.heads / op.kv_heads, width};
    Grid grid = group.grid(caches, gpu.target());
    grid.waits_itself = true;
    gpu.run(grid, {"attention/decode.cuh", group.kernel("decode_attention", grid, op.softcap)}, task,
            gpu.fault("a position is out of range for the cache, or for the table of cosines"));
    gpu.count_multiply_adds(2 * caches * group.heads * width, present_k.shape()[2]);
    gpu.allow_in_place(past_k, present_k);
    gpu.allow_in_place(past_v, present_v);
  }
};
ORTX_CUDA_KERNEL(GroupQueryAttention, DecodeAttention);

struct OneQueryAttention {
  static constexpr DTypeSet kTypes = DecodeAttention::kTypes;
  static constexpr int kPriority = 2;

  static HeadGroup group_of(const Problem& problem) {
    const Shape& q = problem.inputs().shape(0);
    return {operand_type(problem), q[1] / problem.inputs().shape(1)[1], q[3]};
  }

  static Verdict suits(const ScaledAttention& /*op*/, const Problem& problem) {
    const Shape& q = problem.inputs().shape(0);
    const Shape& v = problem.inputs().shape(2);
    if (q[2] != 1) return no("there is more than one query");
    if (v[2] == 0 || v[3] != q[3]) return no("there are no keys, or the values differ from them in width");
    if (v[2] > kLongestCache || q[0] * q[1] > kLongestCache / kMostSplits)
      return no("the operands are too large for 32-bit indices");
    return group_of(problem).fits(problem.target());
  }

  static void launch(const ScaledAttention& op, Launcher& gpu) {
    const HeadGroup group = group_of(gpu);
    const auto operand = [&](size_t i) { return strided(with_aligned_rows(gpu.stored_input(i), group.type, gpu)); };
    const Shape& q = gpu.inputs().shape(0);
    const Shape& k = gpu.inputs().shape(1);
    const Array& mask = gpu.stored_input(3);

    using Task = device::OneQueryTask;
    Fields<Task> task;
    task.set(&Task::kv_heads, k[1]);
    task.set(&Task::keys, op.causal ? larger(smaller(op.offset_for(1, k[2]), k[2] - 1) + 1, 0) : k[2]);
    task.set(&Task::zero_masked_rows, op.zero_masked_rows ? 1 : 0);
    task.set(&Task::zero_nan_rows, op.zero_nan_rows ? 1 : 0);
    task.set(&Task::mask_replaces, op.mask_replaces ? 1 : 0);
    task.set(&Task::scale, op.scale);
    task.set(&Task::softcap, op.softcap);
    task.set(&Task::masked_score, op.masked_score);

    const Grid grid = group.grid(k[0] * k[1], gpu.target());
    gpu.run(grid, {"attention/one_query.cuh", group.kernel("one_query_attention", grid, op.softcap)}, operand(0),
            operand(1), operand(2), strided(mask ? mask.broadcast({q[0], q[1], 1, k[2]}) : mask),
            gpu.input(ScaledAttention::kKeyCounts), task, gpu.stored_output(0, iota(4)));
    gpu.count_multiply_adds(2 * gpu.inputs()[0].size(), k[2]);
  }
};
ORTX_CUDA_KERNEL(ScaledAttention, OneQueryAttention);

}  // namespace
}  // namespace ortx::cuda
