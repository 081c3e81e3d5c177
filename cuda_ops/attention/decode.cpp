// GroupQueryAttention for one new token. A prompt takes the operator's decomposition.
#include "cuda_ops/attention/decode_arguments.cuh"
#include "cuda_ops/fields.h"
#include "cuda_ops/kernel.h"
#include "cuda_ops/ops/helpers/rows.h"
#include "registry/ops/microsoft/decoder.h"

namespace ortx::cuda {
namespace {

using Gqa = GroupQueryAttention;

constexpr int64_t kWarps = 8;
constexpr int64_t kMostSplits = 8;  // The largest cluster that every GPU with clusters takes.
constexpr int64_t kLongestCache = 1 << 30;

// That of DecodeShared.
int64_t shared_bytes(int64_t group, int64_t width) {
  return round_up(2 * (group + 2) * width + 4 * kWarps * group * (2 + width) + 12 * group * width, 16);
}

struct DecodeAttention {
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16};

  static Verdict claims(const Gqa& op, const Inputs& inputs, const Outputs& outputs, const Target& target) {
    if (inputs.shape(Gqa::kQuery)[1] != 1) return no("the kernel for decoding takes one token at a time");
    if (!inputs.has(Gqa::kPastKey) || !inputs.has(Gqa::kPastValue) || inputs[Gqa::kPastKey].size() == 0 ||
        inputs.shape(Gqa::kPastKey) != inputs.shape(Gqa::kPastValue) || !outputs.has(0) || !outputs.has(1) ||
        !outputs.has(2))
      return no("there is no KV cache to extend");
    for (const size_t input : {Gqa::kScoreBias, Gqa::kQueryNorm, Gqa::kKeyNorm, Gqa::kQueryLengths})
      if (inputs.has(input)) return no("the kernel for decoding takes no bias, norms or query lengths");
    if (!op.causal || outputs.has(3)) return no("the kernel for decoding is causal, and gives no scores");
    if (inputs.has(Gqa::kPositions) &&
        (inputs[Gqa::kPositions].size() != inputs.shape(Gqa::kQuery)[0] || inputs[Gqa::kTotalLength].sizes()[0] == 1))
      return no("the positions are not one for each sequence");

    const int64_t group = op.heads / op.kv_heads;
    const int64_t width = inputs.shape(Gqa::kPastKey)[3];
    if (group > 16 || width % 8 != 0 || width > 128 || shared_bytes(group, width) > target.shared_bytes)
      return no("the kernel for decoding takes up to 16 heads to a group, and widths in eights up to 128");
    return outputs.shape(1)[2] <= kLongestCache ? yes() : no("the cache is too long for 32-bit positions");
  }

  static void launch(const Gqa& op, Launcher& gpu) {
    const Array past_k = gpu.dense(gpu.stored_input(Gqa::kPastKey));
    const Array past_v = gpu.dense(gpu.stored_input(Gqa::kPastValue));
    const int64_t width = past_k.shape()[3];
    const int64_t group = op.heads / op.kv_heads;
    const auto token = [&](size_t i) {
      const Array& stored = gpu.stored_input(i);
      return stored.layout.strides.back() == 1 ? stored : gpu.dense(stored);
    };
    const Array q = token(Gqa::kQuery);
    const auto part = [&](size_t i, int64_t first_head) {
      return gpu.inputs().has(i) ? token(i) : q.sliced(2, first_head * width, op.kv_heads * width);
    };
    const Array k = part(Gqa::kKey, op.heads);
    const Array v = part(Gqa::kValue, op.heads + op.kv_heads);
    const Array present_k = gpu.output(1);
    const Array present_v = gpu.output(2);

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

    // Enough blocks for two on each multiprocessor. The cache's length plays no part, so neither does its capacity.
    const Size caches = past_k.shape()[0] * op.kv_heads;
    const int64_t splits = gpu.target().arch < 90
                               ? 1
                               : power_of_two_below(smaller(2 * gpu.target().multiprocessors / caches, kMostSplits));
    const Grid grid{.blocks = {caches * splits, 1, 1},
                    .threads = 32 * kWarps,
                    .shared_bytes = shared_bytes(group, width),
                    .cluster = {static_cast<int>(splits), 1, 1},
                    .blocks_per_multiprocessor = width <= 64 ? 2 : 1};
    gpu.run(grid,
            {"attention/decode.cuh",
             fmt::format("decode_attention<{}, {}, {}, {}>", group, width, splits, grid.shared_bytes)},
            task, gpu.fault("a position is out of range for the cache, or for the table of cosines"));
    gpu.count_multiply_adds(2 * caches * group * width, present_k.shape()[2]);
    gpu.allow_in_place(past_k, present_k);
    gpu.allow_in_place(past_v, present_v);
  }
};
ORTX_CUDA_KERNEL(GroupQueryAttention, DecodeAttention);

}  // namespace
}  // namespace ortx::cuda
