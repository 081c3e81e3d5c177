// How a CUDA kernel is declared: a struct of static members.
//
//   constexpr DTypeSet kTypes                        of the first input, or of the first output if there is none
//   Verdict covers(const Op&, const Types& inputs)   optional: what else it cannot do, whatever the shapes
//   Verdict suits(const Op&, const Problem&)         only for a fast kernel: whether it takes these shapes
//   constexpr int kPriority                          optional, among fast kernels: the highest is tried first
//   constexpr bool kPortable                         optional, for a fast kernel that uses only for_each
//   void launch(const Op&, Launcher&)
//
// An operator needs one general kernel: one without `suits`, which takes any shape and uses only for_each.
// Views, decompositions and control operators need no kernel. A fast kernel may still take an operator that has a
// decomposition, and then has this in place of `suits`:
//
//   Verdict claims(const Op&, const Inputs&, const Outputs&, const Target&)   asked in the pass "decompose"
//
// An operator, decomposed or not, may also have one kernel that calls cuDNN or cuBLASLt, and names it in `kLibrary`. It
// plays no part in coverage, and its `launch` may throw MachineError to leave the node to ortx's own kernels.
#pragma once

#include "cuda_ops/launcher.h"
#include "registry/kernel_table.h"
#include "registry/op.h"

namespace ortx::cuda {

struct Kernel {
  std::string_view name;
  DTypeSet types;
  int priority = 0;
  bool portable = false;
  std::string_view library;
  Verdict (*covers)(const Operator&, const Types&) = nullptr;
  Verdict (*suits)(const Operator&, const Problem&) = nullptr;
  Verdict (*claims)(const Operator&, const Inputs&, const Outputs&, const Target&) = nullptr;
  void (*launch)(const Operator&, Launcher&) = nullptr;

  bool is_general() const { return suits == nullptr && claims == nullptr; }
  Verdict takes(const Operator& op, DType leading_type, const Types& inputs) const;
};

void add_kernel(const std::type_info& op, const Kernel& kernel);
std::span<const Kernel> kernels_for(const std::type_info& op);  // In the order to try them; the general one is last.
const Kernel* library_kernel_for(const std::type_info& op);     // Null if it has none.

// ortx's own kernels, by operator and version.
const KernelTable& kernel_table();

template <class Op, class K>
bool register_kernel(std::string_view name) {
  Kernel kernel{.name = name, .types = K::kTypes};
  if constexpr (requires { K::kPriority; }) kernel.priority = K::kPriority;
  if constexpr (requires { K::kLibrary; }) kernel.library = K::kLibrary;
  kernel.portable = requires { requires K::kPortable; } || !(requires { &K::suits; } || requires { &K::claims; });
  if constexpr (requires { &K::covers; })
    kernel.covers = [](const Operator& op, const Types& inputs) { return K::covers(*op.as<Op>(), inputs); };
  if constexpr (requires { &K::suits; })
    kernel.suits = [](const Operator& op, const Problem& problem) { return K::suits(*op.as<Op>(), problem); };
  if constexpr (requires { &K::claims; })
    kernel.claims = [](const Operator& op, const Inputs& inputs, const Outputs& outputs, const Target& target) {
      return K::claims(*op.as<Op>(), inputs, outputs, target);
    };
  kernel.launch = [](const Operator& op, Launcher& gpu) { K::launch(*op.as<Op>(), gpu); };
  add_kernel(typeid(Op), kernel);
  return true;
}

#define ORTX_CUDA_KERNEL(Op, K) ORTX_AT_START(::ortx::cuda::register_kernel<Op, K>(#K))

}  // namespace ortx::cuda
