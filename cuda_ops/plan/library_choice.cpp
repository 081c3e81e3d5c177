#include "cuda_ops/plan/library_choice.h"

#include "cuda_ops/libraries/libraries.h"

namespace ortx::cuda {

const Kernel* library_candidate(const Operator& op, DType leading_type, const DeviceOptions& options) {
  const Kernel* kernel = library_kernel_for(op.kind());
  if (!kernel || !kernel->types.contains(leading_type)) return nullptr;
  return (kernel->library == kCudnn ? options.allows_cudnn : options.allows_cublas) ? kernel : nullptr;
}

bool chooses_library(const Kernel& kernel, const Operator& op, const Inputs& inputs, const Outputs& outputs,
                     const Origins& origins, std::string_view form, const DeviceOptions& options,
                     const Chooser& chooser) {
  if (options.prefers_libraries) return true;
  std::string problem = fmt::format("{} for {} {}", kernel.library, op.name(), form);
  for (const Operands* operands : {&inputs, &outputs})
    for (const Tensor& tensor : operands->all())
      if (tensor.type() != DType::undefined) problem += ' ' + describe(tensor);
  const auto kind =
      op.traits().has_decomposition ? Choice::Kind::library_for_decomposition : Choice::Kind::library_for_kernel;
  return chooser({kind, problem, {"own", std::string(kernel.library)}, origins}) == 1;
}

}  // namespace ortx::cuda
