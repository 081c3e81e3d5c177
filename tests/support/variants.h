// Runs the variants of a chosen kernel at every precision, and proves which kernel ran.
#pragma once

#include <algorithm>

#include "tests/devices/backends.h"
#include "tests/support/devices.h"
#include "tests/support/sketch.h"

namespace ortx::test {

inline const std::vector<Precision> kEveryPrecision{Precision::fp16, Precision::model, Precision::tf32,
                                                    Precision::bf16};

// A kernel to ask for, the device functions that it may launch, and where it must.
struct Wanted {
  std::string kernel;
  Strings functions;
  std::vector<Precision> precisions = kEveryPrecision;
  bool needs_sm_90 = false;

  bool applies(Precision precision, int arch) const {
    return std::ranges::count(precisions, precision) > 0 && (!needs_sm_90 || arch == 90);
  }
};

Wanted warpgroup_gemm(std::string kernel);
Wanted warp_gemm(std::string kernel);

// How many of a kernel's variants to run. Past the last one, they start again.
struct Variants {
  size_t count = 2;
  bool at_every_precision = false;  // Else tf32 and bf16 get only the first.
};

struct Trial {
  const Sketch* sketch;
  Precision precision;
  Wanted wanted;
  size_t variant;
  std::string tile;  // If it is known, how the launch's name must start.
};

const cuda::Target& target_of(const Device& device);

// The one launch that does the arithmetic, with its template arguments.
std::string main_launch(const std::vector<LaunchInfo>& launches);
std::string planned_launch(const Sketch& sketch, Precision precision, const cuda::DeviceOptions& options);

void run_on_gpu(std::vector<Trial> trials);
void check_variants(const Sketch& sketch, const std::vector<Wanted>& kernels, Variants variants);

Sketch gemm_sketch(const Tensor& a, const Tensor& b, bool constant);

}  // namespace ortx::test
