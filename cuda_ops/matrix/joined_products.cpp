// A JoinedProducts node on the kernel for few rows, or on any other GEMM.
#include "registry/rewrites/joined_products.h"

#include "cuda_ops/fields.h"
#include "cuda_ops/kernel.h"
#include "cuda_ops/matrix/gemm.h"
#include "cuda_ops/matrix/gemm_arguments.cuh"
#include "cuda_ops/matrix/operands.h"
#include "cuda_ops/matrix/skinny.h"
#include "cuda_ops/matrix/skinny_arguments.cuh"
#include "cuda_ops/ops/norm/norm.h"
#include "registry/ops/internal/packed_matmul.h"

namespace ortx::cuda {
namespace {

// Which of the node's inputs is input i of a node inside it. One past the last stands for an omitted one.
size_t outer_input(const JoinedProducts& op, const Node& inner, size_t i) {
  const ValueIds& inputs = op.body->inputs;
  return i < inner.inputs.size() ? std::ranges::find(inputs, inner.inputs[i]) - inputs.begin() : inputs.size();
}

Expression epilogue_of(const JoinedProducts& op, const Launcher& gpu) {
  std::vector<Array> arrays;
  for (size_t i = 0; i < gpu.inputs().size(); ++i) arrays.push_back(gpu.stored_input(i));
  Graph without_norm = *op.body;
  if (op.norm()) without_norm.nodes.erase(without_norm.nodes.begin());
  return Expression::of(without_norm, arrays, is_half(gpu.stored_output_type(0)));
}

// The weights of its MatMuls as [N, products, K], so that the rows of two take turns. Both kernels share this copy.
Array interleaved_weights(const JoinedProducts& op, Launcher& gpu) {
  const auto rows_of = [&](const Node& product) {
    const Array& weights = gpu.stored_input(outer_input(op, product, 1));
    return weights.permuted({1, 0}).reshaped({weights.shape()[1], 1, weights.shape()[0]});
  };
  Array first = rows_of(op.products().front());
  if (op.products().size() == 1) return first;

  const DType type = operand_type(gpu, outer_input(op, op.products().front(), 1));
  Array both = gpu.derived(first, type, Layout::dense({first.shape()[0], 2, first.shape()[2]}));
  gpu.copy(first, both.sliced(1, 0, 1));
  gpu.copy(rows_of(op.products().back()), both.sliced(1, 1, 1));
  return both;
}

std::vector<StreamedWeights> streamed_weights(const JoinedProducts& op, Launcher& gpu) {
  std::vector<StreamedWeights> weights;
  const Node& first = op.products().front();
  if (const auto* packed = first.op->as<PackedMatMul>()) {
    for (const Node& product : op.products()) {
      const auto operand = [&](size_t i) { return gpu.stored_input(outer_input(op, product, i)); };
      weights.push_back(packed_weights(packed->expand, operand(1), operand(2), operand(3), gpu));
    }
    return weights;
  }
  const Array all = interleaved_weights(op, gpu);
  for (int64_t i = 0; i < std::ssize(op.products()); ++i)
    weights.push_back(plain_weights(all.sliced(1, i, 1).reshaped({all.shape()[0], all.shape()[2]}),
                                    operand_type(gpu, outer_input(op, first, 1)), gpu));
  return weights;
}

struct SkinnyProducts {
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};

  static Verdict claims(const JoinedProducts& op, const Inputs& inputs, const Outputs& outputs, const Target& target) {
    const Node& product = op.products().front();
    const DType type = op.body->type(product.inputs[0]).element;
    const Size k = inputs.shape(0).back();
    if (!kTypes.contains(type)) return no("the tensor cores do not take its type");
    if (inputs[0].size() > kSkinnyRows * k) return no("there are more than 16 rows");
    if (outputs.size() > 1) return no("it gives no mean or deviation");
    if (op.norm() && inputs[0].size() > k) return no("each block would normalize every row again");
    if (const auto* packed = product.op->as<PackedMatMul>())
      if (const Verdict verdict = skinny_suits(packed->expand, type); !verdict) return verdict;
    return skinny_suits(outputs.shape(0).back(), k, target);
  }

  static void launch(const JoinedProducts& op, Launcher& gpu) {
    const auto operand = [&](const Node& node, size_t i) { return gpu.stored_input(outer_input(op, node, i)); };
    SkinnyGemm gemm{.x = gpu.stored_input(0), .epilogue = epilogue_of(op, gpu)};
    if (const Node* norm = op.norm())
      gemm.norm = row_norm(*norm->op->as<Normalize>(), gpu.dense(operand(*norm, 1)), gpu.dense(operand(*norm, 2)));
    gemm.weights = streamed_weights(op, gpu);
    launch_skinny_gemm(gemm, gpu);
  }

  static Argument row_norm(const Normalize& op, const Array& scale, const Array& bias) {
    using Norm = device::RowNorm<std::byte, std::byte, false>;  // Its parameters do not change its layout.
    Fields<Norm> norm(fmt::format("RowNorm<{}, {}, {}>", device_name(scale.type), device_name(bias.type), op.centres));
    norm.set(&Norm::scale, scale);
    norm.set(&Norm::bias, bias);
    norm.set(&Norm::epsilon, op.epsilon);
    return norm;
  }
};
ORTX_CUDA_KERNEL(JoinedProducts, SkinnyProducts);

// It claims before the kernel above is asked, and for any number of rows, so one plan serves prompts of every length.
struct TiledProducts {
  static constexpr DTypeSet kTypes = SkinnyProducts::kTypes;
  static constexpr int kPriority = 1;
  static constexpr int64_t kLargestSize = 1 << 26;

  static Verdict claims(const JoinedProducts& op, const Inputs& inputs, const Outputs& outputs, const Target& target) {
    const bool is_gated = !op.norm() && op.products().size() == 2 && !op.products().front().op->as<PackedMatMul>();
    if (!is_gated && !op.has_folded_norm) return no("it takes only a folded norm, or a gated MLP with plain weights");
    const Size n = outputs.shape(0).back();
    const Size k = inputs.shape(0).back();
    if ((op.products().size() == 2 && n % 8 != 0) || k == 0) return no("a gated N is not a multiple of 8, or K is 0");
    if (op.norm() && target.arch != 90) return no("a folded norm needs sm_90");
    if (larger(inputs[0].size() / k, larger(n, k)) > kLargestSize) return no("an axis is too long for 32-bit indices");
    return skinny_suits(n, k, target);
  }

  static Verdict suits(const JoinedProducts& op, const Problem& problem) {
    const Tensor& x = problem.inputs()[0];
    if (problem.outputs().size() > 1) return yes();
    return x.size() > (op.norm() ? 1 : kSkinnyRows) * x.shape().back() ? yes() : no("there are too few rows");
  }

  static void launch(const JoinedProducts& op, Launcher& gpu) {
    const DType type = operand_type(gpu);
    Array x = gpu.stored_input(0);
    const Size k = x.shape().back();
    const Size m = x.size() / k;
    const Normalize* norm = op.norm() ? op.norm()->op->as<Normalize>() : nullptr;
    const Array moments = m > kSkinnyRows && x.type == type ? gpu.input_moments() : Array{};
    if (norm && !moments) x = bare_norm(*norm, x, type, gpu);
    if (m <= kSkinnyRows)
      return launch_skinny_gemm({.x = x, .weights = streamed_weights(op, gpu), .epilogue = epilogue_of(op, gpu)}, gpu);

    const bool paired = op.products().size() == 2;
    const Size n = (paired ? 2 : 1) * gpu.outputs().shape(0).back();
    const Ints order = iota(gpu.outputs()[0].rank());
    const Gemm gemm{.a = as_batch(x, {}, 1, m, type, gpu),
                    .b = with_aligned_rows(interleaved_weights(op, gpu).reshaped({1, n, k}), type, gpu),
                    .m = m,
                    .n = n,
                    .output = gpu.stored_output(0, order),
                    .order = order,
                    .epilogue = epilogue_of(op, gpu),
                    .norm = norm && has_wgmma(gpu) ? folded_norm(*norm, moments, k, gpu) : none(),
                    .paired = paired,
                    .offers_moments = !paired};
    launch_gemm(gemm, has_wgmma(gpu) ? TensorCores::warpgroup : TensorCores::warp, gpu);
  }

  // Without moments x is normalised already, and every factor is 1. That spares compiling a kernel with none.
  static Argument folded_norm(const Normalize& op, const Array& moments, int64_t k, Launcher& gpu) {
    using device::FoldedNorm;
    Fields<FoldedNorm> norm;
    norm.set(&FoldedNorm::epsilon, moments ? op.epsilon : 1);
    if (!moments) return norm;
    const double share = 1 / static_cast<double>(k);
    norm.set(&FoldedNorm::mean, gpu.output(1));
    norm.set(&FoldedNorm::inverse_deviation, gpu.output(2));
    norm.set(&FoldedNorm::moments, moments);
    norm.set(&FoldedNorm::parts, moments.shape()[0]);
    norm.set(&FoldedNorm::mean_share, op.centres ? share : 0);
    norm.set(&FoldedNorm::square_share, share);
    return norm;
  }
};
ORTX_CUDA_KERNEL(JoinedProducts, TiledProducts);

}  // namespace
}  // namespace ortx::cuda
