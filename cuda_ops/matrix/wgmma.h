#pragma once

#include <string>

#include "engine/values/dtype.h"

namespace ortx::cuda {

// With A in `registers`, B lies transposed: its rows run along the columns of the result. With `unpacked_weights`, A is
// in registers too, but B is K-major.
enum class WgmmaLeft : uint8_t { shared_memory, registers, unpacked_weights };

// Device source for `struct <name> { using Sum; static void run(sums, a, b); }`, which adds one wgmma of 64 x n x 32
// bytes. The instruction names each of its accumulators, so it is spelled out for the width at hand.
std::string define_wgmma(std::string_view name, DType type, int n, WgmmaLeft left = WgmmaLeft::shared_memory);
// The operands of 8 bits may differ in type.
std::string define_wgmma(std::string_view name, DType a, DType b, int n, WgmmaLeft left = WgmmaLeft::shared_memory);

// The same in 16 bits, for a wgmma that starts its sums from zero, so they need no clearing.
std::string define_first_wgmma(std::string_view name, DType type, int n);

}  // namespace ortx::cuda
