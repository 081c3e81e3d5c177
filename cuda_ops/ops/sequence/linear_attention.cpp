#include "registry/ops/onnx/linear_attention.h"

#include "cuda_ops/kernel.h"

namespace ortx::cuda {
namespace {

Array by_head(const Array& x, int64_t heads) {
  return x.reshaped({x.shape()[0], x.shape()[1], heads, x.shape()[2] / heads});
}

struct RecurrentLinearAttention {
  static constexpr DTypeSet kTypes{DType::f32, DType::f16, DType::bf16};

  static void launch(const LinearAttention& op, Launcher& gpu) {
    const Shapes shapes = op.shapes(gpu.inputs());
    const Array state = gpu.scratch(DType::f32, shapes[1]);
    if (const Array past = gpu.input(LinearAttention::kPast))
      gpu.copy(past, state);
    else
      gpu.fill(state, 0);

    const Array key = by_head(gpu.input(LinearAttention::kKey), op.key_heads);
    const Shape shape{key.shape()[0], key.shape()[1], op.heads, key.shape()[3]};
    const Array decay = op.gated ? by_head(gpu.input(LinearAttention::kDecay), op.heads).broadcast(shape) : Array{};
    const Array beta = op.delta ? gpu.input(LinearAttention::kBeta).broadcast({shape[0], shape[1], op.heads}) : Array{};
    const Array y = gpu.outputs().has(0) ? gpu.output(0) : gpu.scratch(key.type, shapes[0]);
    gpu.for_each(state.size() / shape[3], {"ops/sequence/linear_attention.cuh", "linear_attention"},
                 strided(by_head(gpu.input(LinearAttention::kQuery), op.query_heads)), strided(key),
                 strided(by_head(gpu.input(LinearAttention::kValue), op.heads)), strided(decay), strided(beta),
                 static_cast<float>(op.scale_for(shape[3])), strided(state), strided(by_head(y, op.output_heads())),
                 gpu.outputs().has(2) ? gpu.output(2) : Array{});
    if (gpu.outputs().has(1)) gpu.copy(state, gpu.output(1));
  }
};

}  // namespace

ORTX_CUDA_KERNEL(LinearAttention, RecurrentLinearAttention);

}  // namespace ortx::cuda
