// A norm and the one or two products behind it, as one launch of the kernel for few rows.
#include "registry/rewrites/step_products.h"

#include "cuda_ops/fields.h"
#include "cuda_ops/kernel.h"
#include "cuda_ops/matrix/skinny.h"
#include "cuda_ops/matrix/skinny_arguments.cuh"
#include "registry/ops/internal/packed_matmul.h"
#include "registry/ops/onnx/norm.h"

namespace ortx::cuda {
namespace {

struct SkinnyStepProducts {
  static constexpr DTypeSet kTypes{DType::f16, DType::bf16, DType::f32};

  static Verdict claims(const StepProducts& op, const Inputs& inputs, const Outputs& outputs, const Target& target) {
    const Node& product = op.products().front();
    const DType type = op.body->type(product.inputs[0]).element;
    const Size k = inputs.shape(0).back();
    if (!kTypes.contains(type)) return no("the tensor cores do not take its type");
    if (inputs[0].size() > kSkinnyRows * k) return no("there are more than 16 rows");
    if (op.norm() && inputs[0].size() > k) return no("each block would normalize every row again");
    if (const auto* packed = product.op->as<PackedMatMul>())
      if (const Verdict verdict = skinny_suits(packed->expand, type); !verdict) return verdict;
    return skinny_suits(outputs.shape(0).back(), k, target);
  }

  static void launch(const StepProducts& op, Launcher& gpu) {
    const Graph& body = *op.body;
    std::vector<Array> arrays;
    for (size_t i = 0; i < gpu.inputs().size(); ++i) arrays.push_back(gpu.stored_input(i));
    const auto operand = [&](const Node& node, size_t i) {
      const auto place = i < node.inputs.size() ? std::ranges::find(body.inputs, node.inputs[i]) : body.inputs.end();
      return place == body.inputs.end() ? Array{} : arrays[place - body.inputs.begin()];
    };

    SkinnyGemm gemm{.x = arrays[0]};
    Graph without_norm = body;
    if (const Node* norm = op.norm()) {
      gemm.norm = row_norm(*norm->op->as<Normalize>(), gpu.dense(operand(*norm, 1)), gpu.dense(operand(*norm, 2)));
      without_norm.nodes.erase(without_norm.nodes.begin());
    }
    for (const Node& product : op.products()) {
      const auto* packed = product.op->as<PackedMatMul>();
      const Array weights = operand(product, 1);
      gemm.weights.push_back(
          packed ? packed_weights(packed->expand, weights, operand(product, 2), operand(product, 3), gpu)
                 : plain_weights(weights.permuted({1, 0}), lowered(weights.type, gpu.precision()), gpu));
    }
    gemm.epilogue = Expression::of(without_norm, arrays, is_half(gpu.stored_output_type(0)));
    launch_skinny_gemm(gemm, gpu);
  }

  static DType lowered(DType type, Precision precision) {
    if (type != DType::f32) return type;
    return precision == Precision::fp16 ? DType::f16 : precision == Precision::bf16 ? DType::bf16 : type;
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
ORTX_CUDA_KERNEL(StepProducts, SkinnyStepProducts);

}  // namespace
}  // namespace ortx::cuda
