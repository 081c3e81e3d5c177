#pragma once

#include "cuda_ops/device/mma.cuh"

namespace ortx::device {

// Two 4-bit codes as float16 weights, with no conversion: set into the mantissa of 1024, a code adds itself to it.
// Each lies in the low byte of its half of `word`, in the upper nibble if its parameter says so. All is exact but the
// last product, which rounds as the operator does.
template <bool FirstIsUpper, bool SecondIsUpper>
u32 expand_nibbles(u32 word, float zero, float scale) {
  constexpr u32 kMask = (FirstIsUpper ? 0xF0 : 0xF) | (SecondIsUpper ? 0xF0 : 0xF) << 16;
  constexpr float kFirst = FirstIsUpper ? 1.F / 16 : 1;
  constexpr float kSecond = SecondIsUpper ? 1.F / 16 : 1;
  u32 pair;
  asm("{ .reg .b32 code;\n"
      "lop3.b32 code, %1, %2, 0x64006400, 0xEA;\n"  // (word & mask) | 1024
      "fma.rn.f16x2 code, code, %3, %4;\n"
      "mul.rn.f16x2 %0, code, %5; }"
      : "=r"(pair)
      : "r"(word), "r"(kMask), "r"(pack_pair<f16>(kFirst, kSecond)),
        "r"(pack_pair<f16>(-1024 * kFirst - zero, -1024 * kSecond - zero)), "r"(pack_pair<f16>(scale, scale)));
  return pair;
}

}  // namespace ortx::device
