#include "cuda_ops/kernel.h"

#include <algorithm>
#include <typeindex>
#include <unordered_map>

namespace ortx::cuda {
namespace {

std::unordered_map<std::type_index, std::vector<Kernel>>& kernels_by_operator() {
  static std::unordered_map<std::type_index, std::vector<Kernel>> kernels;
  return kernels;
}

std::unordered_map<std::type_index, Kernel>& library_kernels() {
  static std::unordered_map<std::type_index, Kernel> kernels;
  return kernels;
}

std::vector<KernelEntry> list_entries() {
  std::vector<KernelEntry> entries;
  for (const OpDefinition& op : operator_table().all()) {
    KernelEntry entry{std::string(op.domain), std::string(op.name), op.versions.front(), op.versions.back()};
    if (op.rules.is_control || op.rules.is_view || op.rules.has_decomposition) {
      entry.types = op.rules.is_control ? kAllTypes : kFixedSizeTypes;
      entries.push_back(entry);
      continue;
    }
    for (const Kernel& kernel : kernels_for(*op.kind)) {
      if (!kernel.is_general()) continue;
      entry.types = kernel.types;
      entry.covers = kernel.covers;
      entries.push_back(entry);
    }
  }
  return entries;
}

}  // namespace

Verdict Kernel::takes(const Operator& op, DType leading_type, const Types& inputs) const {
  if (!types.contains(leading_type)) return no("it does not take {}", leading_type);
  return covers ? covers(op, inputs) : yes();
}

void add_kernel(const std::type_info& op, const Kernel& kernel) {
  if (!kernel.library.empty())
    return ensure(library_kernels().emplace(op, kernel).second, "two libraries serve one operator");
  std::vector<Kernel>& kernels = kernels_by_operator()[op];
  kernels.push_back(kernel);
  std::ranges::sort(kernels, {}, [](const Kernel& k) { return std::tuple(k.is_general(), -k.priority, k.name); });
}

std::span<const Kernel> kernels_for(const std::type_info& op) {
  const auto found = kernels_by_operator().find(op);
  return found == kernels_by_operator().end() ? std::span<const Kernel>{} : found->second;
}

const Kernel* library_kernel_for(const std::type_info& op) {
  const auto found = library_kernels().find(op);
  return found == library_kernels().end() ? nullptr : &found->second;
}

const KernelTable& kernel_table() {
  static const KernelTable table(list_entries());
  return table;
}

}  // namespace ortx::cuda
