#pragma once

#include <functional>

#include "engine/values/tensor.h"

namespace ortx {

using RowFunction = std::function<void(int64_t row, std::span<const double> in, std::span<double> out)>;

// Computes each row of y from the same row of x, in double and on all cores. The rows of y may have another length.
void map_rows(const Tensor& x, const Rows& rows, Tensor& y, const RowFunction& function);

}  // namespace ortx
