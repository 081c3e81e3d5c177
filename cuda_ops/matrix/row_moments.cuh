// A norm between two wgmma GEMMs needs no launch. Each tile of the first leaves the moments of its part of each row.
// The second has the norm's scale and shift in its weights, adds the parts up, and multiplies its sums by a factor for
// each row. Parts are added in a fixed order, so results never vary.
#pragma once

#include "cuda_ops/device/collective.cuh"
#include "cuda_ops/matrix/tiles.cuh"

namespace ortx::device {

// A lane has two lines of sums in each band of 64 rows, 8 rows apart. Four neighbouring lanes share a line.
inline int row_of_line(int line) {
  return line / 2 * 64 + line % 2 * 8 + threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4;
}

struct alignas(8) RowMoments {
  float sum = 0;
  float squares = 0;

  static RowMoments merge(RowMoments a, RowMoments b) { return {a.sum + b.sum, a.squares + b.squares}; }
};

struct MomentsTap : NoTap {
  RowMoments* moments;  // [parts, M]
};

// What a lane has stored of one line. It does nothing unless the Store has a MomentsTap.
template <class Store>
class LineMoments {
  static constexpr bool kIsWanted = is_same<decltype(Store::tap), MomentsTap>;

 public:
  template <class Results>
  void see(const Results& results, bool inside) {
    if constexpr (kIsWanted) {
      RowMoments own{widen(results[0]), widen(results[0]) * widen(results[0])};
#pragma unroll
      for (int i = 1; i < Store::kWidth; ++i)
        own = RowMoments::merge(own, {widen(results[i]), widen(results[i]) * widen(results[i])});
      if (inside) seen_ = RowMoments::merge(seen_, own);
    }
  }

  // The whole warp calls it.
  void write(const Store& store, const Tiling& tiling, int part, int row) const {
    if constexpr (kIsWanted) {
      const RowMoments total = warp_reduce<4>(seen_, RowMoments::merge);
      if (threadIdx.x % 4 == 0 && row < tiling.m) store.tap.moments[static_cast<i64>(part) * tiling.m + row] = total;
    }
  }

 private:
  RowMoments seen_;
};

// The factors of a lane's lines. It is made before the mainloop, `settle` comes at any time after that, and `apply`
// once the sums are there. The four lanes of a line each take every fourth part. `Held` loads of each line stay in
// flight until `settle`, in two registers each. Any further ones hold up the mainloop.
template <int Bands, int Held, class Norm>
class RowFactors {
  static constexpr int kLines = 2 * Bands;
  static constexpr int kBatch = 6;  // Of the further loads of a line, at a time.

 public:
  __forceinline__ RowFactors(const Norm& norm, const Tiling& tiling, const Tile& tile)
      : norm_(norm), tiling_(tiling), tile_(tile) {
    const auto load = [&](int line, int round) {
      const int part = 4 * round + threadIdx.x % 4;
      const int row = smaller(tile.top + row_of_line(line), tiling.m - 1);
      const auto* moments = reinterpret_cast<const RowMoments*>(norm.moments);
      return part < norm.parts ? moments[static_cast<i64>(part) * tiling.m + row] : RowMoments{};
    };
#pragma unroll
    for (int i = 0; i < kLines * Held; ++i) held_[i % kLines][i / kLines] = load(i % kLines, i / kLines);
#pragma unroll 1
    for (int first = Held; 4 * first < norm.parts; first += kBatch) {
      RowMoments more[kLines * kBatch];
#pragma unroll
      for (int i = 0; i < kLines * kBatch; ++i) more[i] = load(i % kLines, first + i / kLines);
#pragma unroll
      for (int i = 0; i < kLines * kBatch; ++i) held_[i % kLines][0] = RowMoments::merge(held_[i % kLines][0], more[i]);
    }
  }

  __forceinline__ void settle() {
#pragma unroll
    for (int line = 0; line < kLines; ++line) {
      RowMoments total = held_[line][0];
#pragma unroll
      for (int i = 1; i < Held; ++i) total = RowMoments::merge(total, held_[line][i]);
      total = warp_reduce<4>(total, RowMoments::merge);

      const float mean = total.sum * norm_.mean_share;
      factors_[line] = rsqrtf(larger(total.squares * norm_.square_share - mean * mean, 0.F) + norm_.epsilon);
      const int row = tile_.top + row_of_line(line);
      if (norm_.mean && tile_.left == 0 && threadIdx.x % 4 == 0 && row < tiling_.m)
        norm_.mean[row] = mean, norm_.inverse_deviation[row] = factors_[line];
    }
  }

  template <int Count>
  __forceinline__ void apply(float (&sums)[Bands][Count]) const {
#pragma unroll
    for (int band = 0; band < Bands; ++band)
#pragma unroll
      for (int i = 0; i < Count; ++i) sums[band][i] *= factors_[2 * band + i / 2 % 2];
  }

 private:
  const Norm& norm_;
  const Tiling& tiling_;
  const Tile& tile_;
  RowMoments held_[kLines][Held];
  float factors_[kLines];
};

template <int Bands, int Held>
struct RowFactors<Bands, Held, None> {
  RowFactors(None /*norm*/, const Tiling& /*tiling*/, const Tile& /*tile*/) {}
  void settle() {}
  template <class Sums>
  void apply(Sums& /*sums*/) const {}
};

}  // namespace ortx::device
