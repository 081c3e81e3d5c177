#include "cuda_ops/plan/library_choice.h"

#include "cuda_ops/libraries/libraries.h"
#include "engine/sizes/trace.h"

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
  if (!chooser) return false;

  std::string problem = fmt::format("{} for {} {}", kernel.library, op.name(), form);
  Shape sizes;
  for (const Operands* operands : {&inputs, &outputs})
    for (const Tensor& tensor : operands->all()) {
      if (tensor.type() == DType::undefined) continue;
      problem += fmt::format(" {}[{}]", tensor.type(), fmt::join(Strings(tensor.rank(), "{}"), ","));
      sizes.insert(sizes.end(), tensor.shape().begin(), tensor.shape().end());
    }
  const auto kind =
      op.traits().has_decomposition ? Choice::Kind::library_for_decomposition : Choice::Kind::library_for_kernel;
  const Strings variants{"own", std::string(kernel.library)};
  return Trace::decide(problem, sizes, [=](const Ints& values) {
           return chooser({kind, with_values(problem, values), variants, origins});
         }) == 1;
}

}  // namespace ortx::cuda
