#pragma once

#include <string>

#include "engine/values/dtype.h"

namespace ortx::cuda {

// With A in registers, B lies transposed: its rows run along the columns of the result.
enum class WgmmaLeft : uint8_t { shared_memory, registers };

// Device source for `struct <name> { static void run(sums, a, b); }`, which adds one wgmma of 64 x n x 32
// bytes. The instruction names each of its accumulators, so it is spelled out for the width at hand.
std::string define_wgmma(std::string_view name, DType type, int n, WgmmaLeft left = WgmmaLeft::shared_memory);

}  // namespace ortx::cuda
