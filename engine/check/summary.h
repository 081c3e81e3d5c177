#pragma once

#include "engine/values/tensor.h"

namespace ortx {

// A numeric host tensor at a glance. The figures cover its finite elements.
struct Summary {
  double min = 0;
  double max = 0;
  double mean = 0;
  double rms = 0;  // Also leaves out values near the type's largest, which stand for infinity in masks.
  int64_t finite = 0;
  int64_t not_finite = 0;
};

Summary summarize(const Tensor& tensor);

// A complex tensor as its parts, along a new last axis. Any other is returned as it is.
Tensor as_real(const Tensor& tensor);

}  // namespace ortx
