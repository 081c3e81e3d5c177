// The arguments of the GEMM kernels for few rows and for prompts, and the layout of their shared memory. Host
// code includes this too.
#pragma once

#include "cuda_ops/device/indexing.cuh"

namespace ortx::device {

struct SkinnySizes {
  static constexpr const char* kDeviceName = "SkinnySizes";
  i64 x_stride;  // From row to row, in elements.
  int m;
  int n;
  int k;
  int k_warps;               // How many warps share a tile's K. A power of two.
  int groups;                // Of tiles: as many as a block's warps take at once.
  int panel_steps;           // How much of x's K fits in shared memory.
  int weights_are_constant;  // If so, they are fetched before the previous kernel has ended.
  int unused;
};
static_assert(sizeof(SkinnySizes) == 40);

// Rows of `Bits`-bit codes, with a scale for each `Block` of them. `Zero` is None, u8 for packed zero points, or T.
// Every row is padded to a multiple of 16 bytes.
template <class T, int Bits, int Block, class Zero>
struct PackedWeights {
  const u8* codes;
  const T* scales;
  const Zero* zero_points;
  int code_stride;
  int scale_stride;
  int zero_stride;
  int unused;
};
static_assert(sizeof(PackedWeights<u16, 4, 32, u8>) == 40);

template <class T>
struct PlainWeights {
  const T* values;
  int stride;
  int unused;
};
static_assert(sizeof(PlainWeights<u16>) == 16);

// A layer or RMS norm that x goes through first. The scale and the bias may be None.
template <class Scale, class Bias, bool Centres>
struct RowNorm {
  const Scale* scale;
  const Bias* bias;
  float epsilon;
  int unused;
};
static_assert(sizeof(RowNorm<u16, u16, true>) == 24);

// A warp's step along K is one cache line of each of a tile's 16 rows of weights.
inline constexpr int kTileRows = 16;
inline constexpr int kStepBytes = 128;
inline constexpr int kPartialPitch = kTileRows + 4;  // In floats. These two paddings avoid bank conflicts.
inline constexpr int kPanelPadding = 64;             // In bytes.

// What a step holds of one row's scales or zero points. A copy takes at least 4 bytes.
constexpr int strip_bytes(int code_bits, int block, int entry_bits) {
  const int bytes = 8 * kStepBytes / code_bits * entry_bits / 8 / block;
  return entry_bits == 0 ? 0 : bytes < 4 ? 4 : bytes;
}

// A warp's step in shared memory, in whole lines.
constexpr int slot_bytes(int strips) { return kTileRows * (kStepBytes + (strips + 7) / 8 * 8); }

// A stage of prompt_gemm holds a k-tile of x, in 16 bits, and of the weights.
inline constexpr int kPromptFeatures = 128;
constexpr int prompt_tile_k(int bits) { return bits == 4 ? 128 : 64; }
constexpr int prompt_stage_bytes(int tokens, int bits) {
  return prompt_tile_k(bits) * (16 * tokens + bits * kPromptFeatures) / 8;
}

}  // namespace ortx::device
