// Online softmax: over keys that come a tile at a time, on scores that lie in tensor-core accumulators.
// Each row keeps the highest score so far, its peak, and the total of exp(score - peak). When a tile raises the peak,
// all that came before fades by exp(old peak - new peak). The division by the total waits until the row is stored.
//
// Weights that are quantised must be divided first. So unless one tile has all the keys, the tiles then go by twice:
// once for the peak and the total, with weights of zero, and once for the weights. `first_key` says where a tile
// starts.
#pragma once

#include "cuda_ops/attention/general.cuh"
#include "cuda_ops/attention/roundings.cuh"
#include "cuda_ops/attention/task.cuh"
#include "cuda_ops/device/mma.cuh"
#include "cuda_ops/fusion/approximate.cuh"
#include "cuda_ops/fusion/taps.cuh"

namespace ortx::device {

// What is settled at compile time. `MaskRun` is 2 if a lane's two mask entries can be loaded as one.
template <bool Exact, bool Causal, bool Capped, int MaskRun, bool MaskReplaces = false>
struct AttentionForm {
  static constexpr bool kExact = Exact;
  static constexpr bool kCausal = Causal;
  static constexpr bool kCapped = Capped;
  static constexpr int kMaskRun = MaskRun;
  static constexpr bool kMaskReplaces = MaskReplaces;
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

// A block has `Queries`, and each of its warps `Tiles` of 16 of them. So a lane has 2 `Tiles` rows, and in each of
// those a quarter of the `Keys`.
template <class Form, int Queries, int Tiles, int Keys, class Mask, int MaskRank, class Y, class Rounds = NoRoundings>
class OnlineSoftmax {
  static_assert(Keys % 8 == 0, "the four lanes of a row have two neighbouring keys of every 8");
  static_assert(Queries % (16 * Tiles) == 0, "a block has whole warps");
  static constexpr int kRun = Form::kMaskRun;
  // Plain scores are scaled as they are exponentiated, which saves a multiplication for each.
  static constexpr bool kPlain = !present<Mask> && !Form::kCapped && !Rounds::kOfScores;

 public:
  explicit OnlineSoftmax(const AttentionTask<Mask, MaskRank, Y>& task, const Rounds& roundings = {},
                         int block = blockIdx.x)
      : top(block % task.blocks_in_head * Queries),
        head(block / task.blocks_in_head % task.heads),
        key_head(head / task.group),
        batch(block / task.blocks_in_head / task.heads),
        dry_tiles(Rounds::kOfWeights && task.keys > Keys ? ceil_div(task.keys, Keys) : 0),
        kv_tiles(dry_tiles +
                 ceil_div(Form::kCausal ? clamp(top + Queries + task.causal_offset, 1, task.keys) : task.keys, Keys)),
        task_(task),
        roundings_(roundings) {
#pragma unroll
    for (float& peak : peaks_) peak = -infinity();
  }

  int first_key(int kv_tile) const { return (kv_tile < dry_tiles ? kv_tile : kv_tile - dry_tiles) * Keys; }

  // Called before the scores are computed, which hides the loads' latency.
  __forceinline__ void fetch_mask(int kv_tile) {
    if constexpr (present<Mask>) {
#pragma unroll
      for (int row = 0; row < 2 * Tiles; ++row) {
        const Mask* line = &task_.mask(batch, head, smaller<int>(query_of(row), task_.y.shape[2] - 1), 0);
#pragma unroll
        for (int i = 0; i < Keys / 4; i += kRun)
          entries_[row][i / kRun] = load_vector<kRun>(line + smaller(key_of(kv_tile, i), task_.keys - kRun) *
                                                                 (kRun == 2 ? 1 : task_.mask.strides[3]));
      }
    }
  }

  // Turns one row's products into weights, and returns the factor by which the earlier weights have shrunk.
  __forceinline__ float weigh(int kv_tile, int row, float (&products)[Keys / 2]) {
    const auto score = [&](int i) -> float& { return products[i / 2 * 4 + row % 2 * 2 + i % 2]; };
#pragma unroll
    for (int i = 0; i < Keys / 4; ++i) {
      if constexpr (!kPlain) score(i) = roundings_.before_mask(score(i)) * task_.scale;
      if constexpr (Form::kCapped) score(i) = task_.softcap * tanh(score(i) / task_.softcap);
      if constexpr (present<Mask>)
        score(i) = with_mask(score(i), entries_[row][i / kRun][i % kRun], task_.masked_score, Form::kMaskReplaces);
      score(i) = roundings_.after_mask(score(i));
    }

    // Only the last tile, and those on the causal diagonal, have keys that must not count.
    if (const int last = first_key(kv_tile) + Keys - 1;
        last >= task_.keys || (Form::kCausal && last > top + task_.causal_offset)) {
      const int end = Form::kCausal ? smaller(task_.keys, query_of(row) + task_.causal_offset + 1) : task_.keys;
#pragma unroll
      for (int i = 0; i < Keys / 4; ++i)
        if (key_of(kv_tile, i) >= end) score(i) = -infinity();
    }

    float peak = peaks_[row];
#pragma unroll
    for (int i = 0; i < Keys / 4; ++i) peak = fmax(peak, score(i));
    peak = row_maximum(peak);

    const float to_base_two = approximate::kLog2E * (kPlain ? task_.scale : 1);
    const float shift = peak == -infinity() ? 0 : peak;  // Until a key counts, every weight is zero.
    const float fade = approximate::power_of_two((peaks_[row] - shift) * to_base_two);
    peaks_[row] = peak;
    float total = totals_[row] * fade;
#pragma unroll
    for (int i = 0; i < Keys / 4; ++i) {
      // A mask may be near -3.4e38, and must cancel before anything multiplies it.
      score(i) = approximate::power_of_two(kPlain && !Form::kExact ? fma(score(i), to_base_two, -shift * to_base_two)
                                                                   : (score(i) - shift) * to_base_two);
      total += score(i);
    }
    if (dry_tiles == 0 || kv_tile < dry_tiles) totals_[row] = total;

    if constexpr (Rounds::kOfWeights) {
      total = row_total(totals_[row]);
      const float share = kv_tile >= dry_tiles && total > 0 ? roundings_.weights.factor / total : 0;
#pragma unroll
      for (int i = 0; i < Keys / 4; ++i) score(i) = roundings_.weight(score(i), share);
      return 1;
    }
    return fade;
  }

  // `sum(n, i)` is accumulator i of the row's n-th tile of 8 columns.
  template <int Width, class Sum, class Writer = NoTap>
  __forceinline__ void store(int row, const Sum& sum, Writer&& writer = {}) const {
    const float total = row_total(totals_[row]);
    float factor = total == 0 && task_.zero_masked_rows ? 0 : (Rounds::kOfWeights ? total : 1) / total;
    if constexpr (Rounds::kAny) factor *= roundings_.result_scale;
    if (query_of(row) >= task_.y.shape[2]) return;
    const i64 line = &task_.y(batch, head, query_of(row), 0) - task_.y.data;
    if (total != total && task_.zero_nan_rows) {
#pragma unroll 1
      for (int column = threadIdx.x % 4; column < task_.y.shape[3]; column += 4)
        writer.store(task_.y.data, line + column, Vector<float, 1>{});
      return;
    }
#pragma unroll
    for (int n = 0; n < Width / 8; ++n)
      if (const int column = 8 * n + threadIdx.x % 4 * 2; column < task_.y.shape[3])
        writer.store(task_.y.data, line + column,
                     Vector<float, 2>{sum(n, row % 2 * 2) * factor, sum(n, row % 2 * 2 + 1) * factor});
  }

  // The same for a width that is a multiple of 4. Neighbouring lanes swap pairs, so that a store fills whole sectors.
  template <int Width, class Sum>
  __forceinline__ void store_in_fours(int row, const Sum& sum) const {
    if constexpr (sizeof(Y) != 2) {
      store<Width>(row, sum);
    } else {
      const float total = row_total(totals_[row]);
      const float factor = total == 0 && task_.zero_masked_rows ? 0 : 1 / total;
      const bool cleared = total != total && task_.zero_nan_rows;
      const bool odd = threadIdx.x % 2 != 0;
      const int first = (odd ? 8 : 0) + threadIdx.x % 4 / 2 * 4;
      const int width = query_of(row) < task_.y.shape[2] ? task_.y.shape[3] : 0;
      Y* line = &task_.y(batch, head, query_of(row), 0) + first;
      const auto pair = [&](int n) {
        return cleared ? 0 : pack_pair<Y>(sum(n, row % 2 * 2) * factor, sum(n, row % 2 * 2 + 1) * factor);
      };
#pragma unroll
      for (int n = 0; n < Width / 8; n += 2) {
        const u32 left = pair(n);
        const u32 right = pair(n + 1);
        const u32 other = __shfl_xor_sync(~0U, odd ? left : right, 1);
        if (8 * n + first < width)
          store_vector(reinterpret_cast<u32*>(line + 8 * n), Vector<u32, 2>{odd ? other : left, odd ? right : other});
      }
    }
  }

  const int top;  // The block's first query.
  const int head;
  const int key_head;
  const int batch;
  const int dry_tiles;  // Those of the first pass, if there are two.
  const int kv_tiles;

 private:
  int query_of(int row) const { return top + threadIdx.x / 32 * 16 * Tiles + 8 * row + threadIdx.x % 32 / 4; }
  int key_of(int kv_tile, int i) const { return first_key(kv_tile) + i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2; }

  const AttentionTask<Mask, MaskRank, Y>& task_;
  const Rounds roundings_;
  Vector<Mask, kRun> entries_[2 * Tiles][Keys / 4 / kRun];
  float peaks_[2 * Tiles];
  float totals_[2 * Tiles] = {};  // Of this lane's keys alone, until `store`.
};

// The weights of 16 keys as an A operand: accumulators already lie in that form.
template <class T>
Vector<u32, 4> pack_weights(const float* p) {
  return {pack_pair<T>(p[0], p[1]), pack_pair<T>(p[2], p[3]), pack_pair<T>(p[4], p[5]), pack_pair<T>(p[6], p[7])};
}

}  // namespace ortx::device
