#include "cuda_ops/matrix/operands.h"

#include "cuda_ops/matrix/zero_points.h"

namespace ortx::cuda {
namespace {

// A GEMM of constants runs once, so there is no reason to lower it.
Precision precision_of(const Problem& problem) {
  const bool runs_once = problem.is_prepared(problem.stored_input(0)) && problem.is_prepared(problem.stored_input(1));
  return runs_once ? Precision::model : problem.precision();
}

}  // namespace

Array left_matrix(const Problem& problem) {
  const Array& a = problem.stored_input(0);
  return a.rank() == 1 ? a.reshaped({1, a.size()}) : a;
}

Array right_matrix(const Problem& problem) {
  const Array& b = problem.stored_input(1);
  if (b.rank() == 1) return b.reshaped({1, b.size()});
  Ints order = iota(b.rank());
  std::swap(order[b.rank() - 2], order[b.rank() - 1]);
  return b.permuted(order);
}

Expression conv_epilogue(const Problem& problem) {
  const Array& bias = problem.stored_input(2);
  if (!bias) return problem.epilogue();
  Shape along_channels(problem.inputs()[0].rank() - 1, 1);
  along_channels[0] = bias.size();
  return problem.epilogue().after_bias(bias.reshaped(along_channels));
}

Expression epilogue_of(const Conv& op, Launcher& gpu) {
  return kCodeTypes.contains(gpu.inputs()[0].type()) ? conv_less_zero_points(op, gpu) : conv_epilogue(gpu);
}

Expression epilogue_of(const MatMul& /*op*/, Launcher& gpu) { return matmul_less_zero_points(gpu); }

DType operand_type(const Problem& problem, size_t input) {
  const DType declared = problem.inputs()[input].type();
  if (declared != DType::f32) return declared;
  const Precision precision = precision_of(problem);
  return precision == Precision::fp16 ? DType::f16 : precision == Precision::bf16 ? DType::bf16 : declared;
}

bool needs_float32_accuracy(const Problem& problem) {
  return (kFloatCodes | DTypeSet{DType::f32}).contains(problem.inputs()[0].type()) &&
         precision_of(problem) == Precision::model;
}

}  // namespace ortx::cuda
