// The quantiser of a WithQuantizer node. The kernel of the operator inside may take a tap of taps.cuh, and so do that
// quantiser's work, or find the range for it. Whatever is left is launched afterwards.
#pragma once

#include "cuda_ops/fusion/expression.h"
#include "registry/rewrites/quantized/with_quantizer.h"

namespace ortx::cuda {

struct PendingQuantizer {
  WithQuantizer op;
  bool keeps_values = true;
  Array codes;
  Array ranges;  // [places, 2]
};

Argument no_tap();
// The tap for a kernel that stores the dense `y`, and finishes in so many places. It is a NoTap unless one is pending.
Argument take_tap(const Array& y, Size places, Launcher& gpu);
// The same for a kernel that only lets the tap see its values.
Argument take_range_tap(Size places, Launcher& gpu);

// Sets the node's other outputs, once the operator inside has given its `values`.
void finish_quantizing(const PendingQuantizer& pending, const Array& values, Launcher& gpu);

}  // namespace ortx::cuda
