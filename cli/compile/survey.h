// Finding the kernels that a model needs, by planning it at each size on a device that runs nothing.
#pragma once

#include "cli/compile/compile.h"
#include "cli/inputs/size_ranges.h"
#include "cuda_ops/runtime/backend.h"

namespace ortx::cli {

struct Survey {
  std::map<cuda::Digest, cuda::KernelSource> kernels;
  std::map<std::string, std::string> choices;  // Those that remembered tuning made.
  Strings input_shapes;                        // Of the first request: image[1,3,224,224].
  int64_t shapes = 0;                          // How many were planned.
  Strings caveats;                             // Why a run might still need another kernel.
};

Survey survey_kernels(const Model& model, const cuda::Target& target, const std::vector<SizeRange>& ranges,
                      const CompileOptions& options);

}  // namespace ortx::cli
