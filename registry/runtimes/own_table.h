#pragma once

#include "registry/kernel_table.h"
#include "registry/runtimes/runtime_table.h"

namespace ortx {

// ortx's kernels, version by version, with the types that a valid model can give them. What has an operator but no
// kernel is a row for the CPU.
RuntimeTable own_table(const OperatorTable& operators, const KernelTable& kernels, std::span<const Schema> schemas);

}  // namespace ortx
