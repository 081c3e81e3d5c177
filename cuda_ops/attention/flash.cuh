// Attention in one pass over the keys, with a running maximum, on mma.sync. The scores never leave the registers.
#pragma once

#include "cuda_ops/attention/general.cuh"
#include "cuda_ops/device/mma.cuh"
#include "cuda_ops/fusion/approximate.cuh"

namespace ortx::device {

// `Rows` rows of a head in shared memory. The padding keeps ldmatrix's 8 rows on different banks.
template <class T, int Rows, int Width>
struct HeadTile {
  static constexpr int kPieces = Width * sizeof(T) / 16;
  static constexpr int kPitch = 16 * kPieces + 16;
  static constexpr int kBytes = Rows * kPitch;
  u32 base;

  u32 at(int row, int piece) const { return base + row * kPitch + 16 * piece; }

  // What lies past the head's last row or column becomes zeros.
  template <int Threads>
  void load(const Strided<T, 4>& from, int batch, int head, int first_row) const {
    constexpr int kElements = 16 / sizeof(T);
    const T* source = &from(batch, head, first_row, 0);
    const int rows = static_cast<int>(from.shape[2]) - first_row;
#pragma unroll
    for (int first = 0; first < Rows * kPieces; first += Threads) {
      const bool same_piece = Threads % kPieces == 0;
      const u32 index = threadIdx.x + (same_piece ? 0 : first);
      const int row = index / kPieces + (same_piece ? first / kPieces : 0);
      const int piece = index % kPieces;
      const int bytes =
          row < rows ? clamp(static_cast<int>(from.shape[3]) - piece * kElements, 0, kElements) * sizeof(T) : 0;
      if (Rows * kPieces % Threads == 0 || row < Rows)
        copy_async(at(row, piece),
                   source + (bytes > 0 ? row * static_cast<int>(from.strides[2]) + piece * kElements : 0), bytes);
    }
  }
};

// The four lanes that share a row.
inline float row_maximum(float x) {
  x = fmax(x, __shfl_xor_sync(~0U, x, 1));
  return fmax(x, __shfl_xor_sync(~0U, x, 2));
}
inline float row_total(float x) {
  x += __shfl_xor_sync(~0U, x, 1);
  return x + __shfl_xor_sync(~0U, x, 2);
}

// Adds probabilities x values for one tile of keys. A tile of scores is already laid out as an A operand.
template <int Tiles, int Keys, int ValueWidth, class T, bool Exact>
__forceinline__ void weigh_values(const float (&p)[Tiles][Keys / 8][4], const HeadTile<T, Keys, ValueWidth>& values,
                                  TileSum<T, Exact> (&sums)[Tiles][ValueWidth / 8]) {
  const int lane = threadIdx.x % 32;
  constexpr int kDepth = 32 / sizeof(T);
#pragma unroll
  for (int key = 0; key < Keys; key += kDepth) {
    Fragment<T> weights[Tiles];
#pragma unroll
    for (int m = 0; m < Tiles; ++m) {
      const auto& s = p[m][key / 8];
      // In TF32 a lane supplies depths t and t + 4, but holds keys 2t and 2t + 1. The values are read to match.
      if constexpr (is_same<T, float>) {
        weights[m] =
            Fragment<T>({__float_as_uint(s[0]), __float_as_uint(s[2]), __float_as_uint(s[1]), __float_as_uint(s[3])});
      } else {
        const auto& next = p[m][key / 8 + 1];
        weights[m] = Fragment<T>({pack_pair<T>(s[0], s[1]), pack_pair<T>(s[2], s[3]), pack_pair<T>(next[0], next[1]),
                                  pack_pair<T>(next[2], next[3])});
      }
    }
#pragma unroll
    for (int pair = 0; pair < ValueWidth / 16; ++pair) {
      Vector<u32, 4> words;
      if constexpr (is_same<T, float>) {
#pragma unroll
        for (int i = 0; i < 4; ++i)
          words[i] = load_shared(values.at(key + lane % 4 * 2 + i % 2, 4 * pair + i / 2 * 2) + lane / 4 * 4);
      } else {
        words = load_blocks<true>(values.at(key + lane % 16, 2 * pair + lane / 16));
      }
      const Fragment<T> right(words);
#pragma unroll
      for (int i = 0; i < 2 * Tiles; ++i) sums[i / 2][2 * pair + i % 2].add(weights[i / 2], right, i % 2);
    }
  }
}

// Each warp takes `Tiles` tiles of 16 queries. `MaskRun` is 2 if a lane's two mask entries can be loaded as one.
template <int Warps, int Tiles, int Keys, int Width, int ValueWidth, bool Exact, bool Causal, bool Capped, int MaskRun,
          class T, class Mask, int MaskRank, class Y>
__forceinline__ void flash_attention(const Strided<T, 4>& q, const Strided<T, 4>& k, const Strided<T, 4>& v,
                                     const Strided<Mask, MaskRank>& mask, const Strided<Y, 4>& y,
                                     Divisor blocks_in_head, Divisor heads, Divisor group, float scale, float softcap,
                                     int causal_offset, bool zero_masked_rows) {
  static_assert(Width % 16 == 0 && ValueWidth % 16 == 0 && Keys % 16 == 0, "tiles are loaded in pairs");
  constexpr int kThreads = 32 * Warps;
  constexpr int kQueries = 16 * Tiles * Warps;
  using QueryTile = HeadTile<T, kQueries, Width>;
  using KeyTile = HeadTile<T, Keys, Width>;
  using ValueTile = HeadTile<T, Keys, ValueWidth>;
  const QueryTile queries{shared_address(dynamic_shared())};
  const auto keys_of = [&](int step) {
    return KeyTile{queries.base + QueryTile::kBytes + step % 2 * (KeyTile::kBytes + ValueTile::kBytes)};
  };
  const auto values_of = [&](int step) { return ValueTile{keys_of(step).base + KeyTile::kBytes}; };

  const int block = blockIdx.x;
  const int top = block % blocks_in_head * kQueries;
  const int head = block / blocks_in_head % heads;
  const int batch = block / blocks_in_head / heads;
  const int lane = threadIdx.x % 32;
  const int warp_top = threadIdx.x / 32 * 16 * Tiles;
  const int query_count = q.shape[2];
  const int key_count = k.shape[2];
  const int steps = ceil_div(Causal ? clamp(top + kQueries + causal_offset, 1, key_count) : key_count, Keys);
  const auto query_of = [&](int row) { return top + warp_top + 8 * row + lane / 4; };
  const auto load_step = [&](int step) {
    if (step < steps) {
      keys_of(step).template load<kThreads>(k, batch, head / group, step * Keys);
      values_of(step).template load<kThreads>(v, batch, head / group, step * Keys);
    }
    commit_copies();
  };
  queries.template load<kThreads>(q, batch, head, top);
  load_step(0);
  load_step(1);

  // Plain scores are scaled as they are exponentiated, which saves a multiplication for each.
  constexpr bool kPlain = !present<Mask> && !Capped;
  const float to_base_two = approximate::kLog2E * (kPlain ? scale : 1);
  TileSum<T, Exact> sums[Tiles][ValueWidth / 8];
  float peaks[2 * Tiles];
  float totals[2 * Tiles] = {};
#pragma unroll
  for (float& peak : peaks) peak = -infinity();

#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const int first_key = step * Keys + lane % 4 * 2;
    Vector<Mask, MaskRun> entries[2 * Tiles][Keys / 8][2 / MaskRun];
    if constexpr (present<Mask>) {
#pragma unroll
      for (int row = 0; row < 2 * Tiles; ++row) {
        const Mask* line = &mask(batch, head, smaller(query_of(row), query_count - 1), 0);
#pragma unroll
        for (int i = 0; i < Keys / 4; i += MaskRun)
          entries[row][i / 2][i % 2] =
              load_vector<MaskRun>(line + smaller(first_key + i / 2 * 8 + i % 2, key_count - MaskRun) *
                                              (MaskRun == 2 ? 1 : mask.strides[3]));
      }
    }
    wait_for_copies<1>();
    __syncthreads();

    TileSum<T, Exact> products[Tiles][Keys / 8];
#pragma unroll
    for (int piece = 0; piece < KeyTile::kPieces; piece += 2) {
      Fragment<T> left[Tiles];
#pragma unroll
      for (int m = 0; m < Tiles; ++m)
        left[m] = Fragment<T>(load_blocks(queries.at(warp_top + 16 * m + lane % 16, piece + lane / 16)));
#pragma unroll
      for (int pair = 0; pair < Keys / 16; ++pair) {
        const Fragment<T> right(
            load_blocks(keys_of(step).at(16 * pair + lane / 16 * 8 + lane % 8, piece + lane / 8 % 2)));
#pragma unroll
        for (int i = 0; i < 2 * Tiles; ++i) products[i / 2][2 * pair + i % 2].add(left[i / 2], right, i % 2);
      }
    }

    float p[Tiles][Keys / 8][4];
    const int last_key = step * Keys + Keys - 1;
    const bool at_edge = last_key >= key_count || (Causal && last_key > top + causal_offset);
#pragma unroll
    for (int row = 0; row < 2 * Tiles; ++row) {
      const auto score = [&](int i) -> float& { return p[row / 2][i / 2][row % 2 * 2 + i % 2]; };
#pragma unroll
      for (int i = 0; i < Keys / 4; ++i) {
        score(i) = products[row / 2][i / 2][row % 2 * 2 + i % 2] * (kPlain ? 1 : scale);
        if constexpr (Capped) score(i) = softcap * tanh(score(i) / softcap);
        if constexpr (present<Mask>) score(i) += mask_bias<float>(entries[row][i / 2][i % 2 / MaskRun][i % MaskRun]);
      }
      if (at_edge) {
        const int end = Causal ? smaller(key_count, query_of(row) + causal_offset + 1) : key_count;
#pragma unroll
        for (int i = 0; i < Keys / 4; ++i)
          if (first_key + i / 2 * 8 + i % 2 >= end) score(i) = -infinity();
      }
      float peak = peaks[row];
#pragma unroll
      for (int i = 0; i < Keys / 4; ++i) peak = fmax(peak, score(i));
      peak = row_maximum(peak);
      const float shift = peak == -infinity() ? 0 : peak;  // Until a key counts, every weight is zero.
      const float fade = approximate::power_of_two((peaks[row] - shift) * to_base_two);
      peaks[row] = peak;
      totals[row] *= fade;
#pragma unroll
      for (int i = 0; i < Keys / 4; ++i) {
        // A mask may be near -3.4e38, and must cancel before anything multiplies it.
        score(i) = approximate::power_of_two(kPlain && !Exact ? fma(score(i), to_base_two, -shift * to_base_two)
                                                              : (score(i) - shift) * to_base_two);
        totals[row] += score(i);
      }
#pragma unroll
      for (auto& sum : sums[row / 2]) sum.scale_row(row % 2, fade);
    }
    weigh_values(p, values_of(step), sums);
#pragma unroll
    for (int i = 0; i < Tiles * ValueWidth / 8; ++i) sums[i % Tiles][i / Tiles].settle();

    if (step + 2 < steps) __syncthreads();
    load_step(step + 2);
  }

#pragma unroll
  for (int row = 0; row < 2 * Tiles; ++row) {
    const float total = row_total(totals[row]);
    const float factor = total == 0 && zero_masked_rows ? 0 : 1 / total;
    if (query_of(row) >= query_count) continue;
    Y* line = &y(batch, head, query_of(row), 0);
#pragma unroll
    for (int n = 0; n < ValueWidth / 8; ++n) {
      const auto& sum = sums[row / 2][n];
      if (const int column = 8 * n + lane % 4 * 2; column < y.shape[3])
        store_vector(line + column,
                     Vector<Y, 2>{convert<Y>(sum[row % 2 * 2] * factor), convert<Y>(sum[row % 2 * 2 + 1] * factor)});
    }
  }
}

}  // namespace ortx::device
