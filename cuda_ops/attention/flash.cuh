// Flash attention on mma.sync, for sm_80 and later. A block has some queries of one head, and goes over its keys and
// values a KV tile at a time, with two stages in shared memory. The scores never leave the registers.
//
// All warps do the same work, each on `Tiles` x 16 queries. For every KV tile a warp computes S = Q K^T, turns S into
// weights P with the online softmax, adds P V to its sums, and starts its part of the cp.async loads two tiles ahead.
//
// Barriers:
//   wait_for_copies       This thread's part of the current stage has arrived. Each KV tile commits one group of
//                         copies, even an empty one. The queries are in the first.
//   First __syncthreads   So has every other thread's.
//   Second __syncthreads  Every warp has finished with the stage, so it may be refilled.
#pragma once

#include "cuda_ops/attention/online_softmax.cuh"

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

// Adds probabilities x values for one tile of keys. A tile of scores is already laid out as an A operand.
template <int Tiles, int Keys, int ValueWidth, class T, bool Exact>
__forceinline__ void weigh_values(const float (&p)[Tiles][Keys / 2], const HeadTile<T, Keys, ValueWidth>& values,
                                  TileSum<T, Exact> (&sums)[Tiles][ValueWidth / 8]) {
  const int lane = threadIdx.x % 32;
  constexpr int kDepth = 32 / sizeof(T);
#pragma unroll
  for (int key = 0; key < Keys; key += kDepth) {
    Fragment<T> weights[Tiles];
#pragma unroll
    for (int m = 0; m < Tiles; ++m) {
      const float* s = &p[m][key / 2];
      // In TF32 a lane supplies depths t and t + 4, but holds keys 2t and 2t + 1. The values are read to match.
      if constexpr (is_same<T, float>) {
        weights[m] =
            Fragment<T>({__float_as_uint(s[0]), __float_as_uint(s[2]), __float_as_uint(s[1]), __float_as_uint(s[3])});
      } else {
        weights[m] = Fragment<T>(pack_weights<T>(s));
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
        words = ldmatrix<true>(values.at(key + lane % 16, 2 * pair + lane / 16));
      }
      const Fragment<T> right(words);
#pragma unroll
      for (int i = 0; i < 2 * Tiles; ++i) sums[i / 2][2 * pair + i % 2].add(weights[i / 2], right, i % 2);
    }
  }
}

template <class Form, int Warps, int Tiles, int Keys, int Width, int ValueWidth, class T, class Mask, int MaskRank,
          class Y, class Rounds, class Tap>
__forceinline__ void flash_attention(const Strided<T, 4>& q, const Strided<T, 4>& k, const Strided<T, 4>& v,
                                     const AttentionTask<Mask, MaskRank, Y>& task, const Rounds& roundings,
                                     const Tap& tap) {
  static_assert(Width % 16 == 0 && ValueWidth % 16 == 0 && Keys % 16 == 0,
                "one ldmatrix loads a pair of 8-column tiles");
  static_assert(!Form::kExact || is_same<T, float>, "only float32 is split into TF32 parts");
  constexpr int kThreads = 32 * Warps;
  constexpr int kQueries = 16 * Tiles * Warps;
  using QueryTile = HeadTile<T, kQueries, Width>;
  using KeyTile = HeadTile<T, Keys, Width>;
  using ValueTile = HeadTile<T, Keys, ValueWidth>;
  const QueryTile queries{shared_address(dynamic_shared())};
  const auto keys_of = [&](int kv_tile) {
    return KeyTile{queries.base + QueryTile::kBytes + kv_tile % 2 * (KeyTile::kBytes + ValueTile::kBytes)};
  };
  const auto values_of = [&](int kv_tile) { return ValueTile{keys_of(kv_tile).base + KeyTile::kBytes}; };

  const int lane = threadIdx.x % 32;
  const int warp_top = threadIdx.x / 32 * 16 * Tiles;
  OnlineSoftmax<Form, kQueries, Tiles, Keys, Mask, MaskRank, Y, Rounds> softmax(task, roundings);
  const auto load_kv_tile = [&](int kv_tile) {
    if (kv_tile < softmax.kv_tiles) {
      keys_of(kv_tile).template load<kThreads>(k, softmax.batch, softmax.key_head, softmax.first_key(kv_tile));
      values_of(kv_tile).template load<kThreads>(v, softmax.batch, softmax.key_head, softmax.first_key(kv_tile));
    }
    commit_copies();
  };
  queries.template load<kThreads>(q, softmax.batch, softmax.head, softmax.top);
  load_kv_tile(0);
  load_kv_tile(1);

  TileSum<T, Form::kExact> sums[Tiles][ValueWidth / 8];
#pragma unroll 1
  for (int kv_tile = 0; kv_tile < softmax.kv_tiles; ++kv_tile) {
    softmax.fetch_mask(kv_tile);
    wait_for_copies<1>();
    __syncthreads();

    // S = Q K^T, 32 bytes of the head at a time.
    TileSum<T, Form::kExact> products[Tiles][Keys / 8];
#pragma unroll
    for (int piece = 0; piece < KeyTile::kPieces; piece += 2) {
      Fragment<T> left[Tiles];
#pragma unroll
      for (int m = 0; m < Tiles; ++m)
        left[m] = Fragment<T>(ldmatrix(queries.at(warp_top + 16 * m + lane % 16, piece + lane / 16)));
#pragma unroll
      for (int pair = 0; pair < Keys / 16; ++pair) {
        const Fragment<T> right(
            ldmatrix(keys_of(kv_tile).at(16 * pair + lane / 16 * 8 + lane % 8, piece + lane / 8 % 2)));
#pragma unroll
        for (int i = 0; i < 2 * Tiles; ++i) products[i / 2][2 * pair + i % 2].add(left[i / 2], right, i % 2);
      }
    }

    // The online softmax.
    float p[Tiles][Keys / 2];
#pragma unroll
    for (int i = 0; i < Tiles * Keys / 2; ++i)
      p[i % Tiles][i / Tiles] = products[i % Tiles][i / Tiles / 4][i / Tiles % 4];
#pragma unroll
    for (int m = 0; m < Tiles; ++m) {
      const Vector<float, 2> fades = softmax.weigh(kv_tile, m, p[m]);
#pragma unroll
      for (auto& sum : sums[m]) sum.scale_row(0, fades[0]), sum.scale_row(1, fades[1]);
    }

    // O += P V.
    weigh_values(p, values_of(kv_tile), sums);
#pragma unroll
    for (int i = 0; i < Tiles * ValueWidth / 8; ++i) sums[i % Tiles][i / Tiles].settle();

    if (kv_tile + 2 < softmax.kv_tiles) __syncthreads();
    load_kv_tile(kv_tile + 2);
  }

  auto writer = tap.writer();
#pragma unroll
  for (int row = 0; row < 2 * Tiles; ++row)
    softmax.template store<ValueWidth>(row, [&](int n, int i) { return sums[row / 2][n][i]; }, writer);
  writer.template finish<kThreads>(blockIdx.x);
}

}  // namespace ortx::device
