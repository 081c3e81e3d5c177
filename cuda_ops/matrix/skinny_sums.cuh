// A warp's sums for one tile of skinny_gemm. `read` takes a step of weights out of the ring, `add` multiplies it by
// that step of x, which lies in the panel, and `write` leaves the sums as [row of x][row of weights].
#pragma once

#include "cuda_ops/matrix/skinny_rows.cuh"

namespace ortx::device {

// Weights are expanded to the activations' type, and the rows of x are the columns of mma.sync.
template <class Run, int Rows, bool IsOrdered>
class ExpandedSums {
  using T = typename Run::Element;
  using Layout = PanelLayout<Run>;
  static constexpr int kRowTiles = ceil_div(Rows, 8);

 public:
  void read(const u8* slot, int step) {
#pragma unroll
    for (int i = 0; i < 4; ++i) runs_[i / 2][i % 2].read(slot, step, quad_ + 8 * (i % 2), member_ + 4 * (i / 2));
  }

  void add(const u8* x, int pitch, int rows) {
#pragma unroll
    for (int piece = 0; piece < Layout::kPieces; ++piece)
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Words upper = runs_[half][0].piece(piece);
        const Words lower = runs_[half][1].piece(piece);
        const u32 place = 4 * half * Layout::kPieces + ((member_ * Layout::kPieces + piece) ^ Layout::swizzle(member_));
#pragma unroll
        for (int r = 0; r < kRowTiles; ++r) {
          const Words stored = reinterpret_cast<const Words*>(x + smaller(8 * r + quad_, rows - 1) * pitch)[place];
          const Fragment<T> inputs(IsOrdered ? stored : Run::in_my_order(stored));
#pragma unroll
          for (int i = 0; i < 2; ++i)
            sums_[r][half].add(Fragment<T>({{upper[2 * i], lower[2 * i], upper[2 * i + 1], lower[2 * i + 1]}}), inputs,
                               i);
        }
      }
#pragma unroll
    for (int i = 0; i < 2 * kRowTiles; ++i) sums_[i / 2][i % 2].settle();
  }

  void write(float (*partial)[kPartialPitch]) const {
#pragma unroll
    for (int i = 0; i < 4 * kRowTiles; ++i)
      if (const int row = i / 4 * 8 + 2 * member_ + i % 2; row < Rows)
        partial[row][quad_ + i / 2 % 2 * 8] = sums_[i / 4][0][i % 4] + sums_[i / 4][1][i % 4];
  }

 private:
  const int quad_ = threadIdx.x % kWarpSize / 4;
  const int member_ = threadIdx.x % 4;
  Run runs_[2][2];
  TileSum<T, is_same<T, float>> sums_[kRowTiles][2];
};

// For one row and 4-bit codes, where expanding would take longer than reading. A masked code is a subnormal float16,
// and is multiplied as it is. One row leaves the 8 columns of mma.sync free, so each sums just one of the step's 8
// runs, and the run's scale and zero point are applied to that sum.
template <class Run>
class NibbleSums {
  static_assert(Run::kBlocks == 1, "a run has one scale");
  static constexpr u32 kLow = 0x000F000F;
  static constexpr u32 kHigh = 0x00F000F0;
  static constexpr u32 kOnes = 0x3C003C00;
  static constexpr float kCodesInOne = 1 << 24;

 public:
  void read(const u8* slot, int step) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      codes_[i / 2][i % 2] = read_run(slot, quad_ + 8 * (i % 2), member_ + 4 * (i / 2));
      columns_[i].read(slot, step, quad_ + 8 * (i / 2), 2 * member_ + i % 2);
    }
  }

  void add(const u8* x, int /*pitch*/, int /*rows*/) {
    // Column `quad` has x only in the lane that holds its run. It means nothing in the other half's sums.
    float low[2][4] = {};
    float high[2][4] = {};
    float inputs[4] = {};
#pragma unroll
    for (int piece = 0; piece < 4; ++piece) {
      Words mine{};
      if (quad_ % 4 == member_) mine = reinterpret_cast<const Words*>(x)[PanelLayout<Run>::place(4 * quad_ + piece)];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const u32 upper = codes_[half][0][piece];
        const u32 lower = codes_[half][1][piece];
        const auto masked = [&](u32 mask) {
          return Words{{upper & mask, lower & mask, upper >> 8 & mask, lower >> 8 & mask}};
        };
        multiply_add<f16>(low[half], masked(kLow), mine[0], mine[2]);
        multiply_add<f16>(high[half], masked(kHigh), mine[1], mine[3]);
        multiply_add<f16>(inputs, {{kOnes, kOnes, kOnes, kOnes}}, mine[half], mine[half + 2]);
      }
    }

#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float codes = member_ < 2 ? low[0][i] + high[0][i] / 16 : low[1][i] + high[1][i] / 16;
      totals_[i / 2] += widen(columns_[i].scales[0]) * (codes * kCodesInOne - columns_[i].zero(0) * inputs[i]);
    }
  }

  void write(float (*partial)[kPartialPitch]) const {
#pragma unroll
    for (int i = 0; i < 2; ++i)
      if (const float total = group_sum<4>(totals_[i]); member_ == 0) partial[0][quad_ + 8 * i] = total;
  }

 private:
  const int quad_ = threadIdx.x % kWarpSize / 4;
  const int member_ = threadIdx.x % 4;
  Words codes_[2][2];
  Run columns_[4];  // For the scale and the zero point of each of the lane's sums.
  float totals_[2] = {};
};

template <class Run, int Rows, bool IsOrdered>
using SkinnySums = Conditional<Rows == 1 && Run::kSumsCodes, NibbleSums<Run>, ExpandedSums<Run, Rows, IsOrdered>>;

}  // namespace ortx::device
