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
  static constexpr bool kBits = is_same<Mask, u32>;  // The mask is a MaskBits.
  static_assert(!kBits || Keys <= 128, "a lane's bits of one tile fit a word");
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
        if constexpr (kBits) {
          const auto word = [&](int key) { return line[smaller(key, task_.keys - 1) / 128 * 4 + threadIdx.x % 4]; };
          const int first = first_key(kv_tile);
          entries_[row][0][0] = __funnelshift_r(word(first), 128 % Keys == 0 ? 0 : word(first + Keys - 1), first / 4);
        } else {
#pragma unroll
          for (int i = 0; i < Keys / 4; i += kRun)
            entries_[row][i / kRun] = load_vector<kRun>(line + smaller(key_of(kv_tile, i), task_.keys - kRun) *
                                                                   (kRun == 2 ? 1 : task_.mask.strides[3]));
        }
      }
    }
  }

  // Turns the products of a tile of 16 queries into weights. For the lane's two rows there, it returns the factors by
  // which the earlier weights have shrunk. No branch parts the rows, so each hides the other's latency.
  __forceinline__ Vector<float, 2> weigh(int kv_tile, int tile, float (&products)[Keys / 2]) {
#pragma unroll
    for (int i = 0; i < Keys / 2; ++i) {
      float& score = score_at(products, i % 2, i / 2);
      if constexpr (!kPlain) score = roundings_.before_mask(score) * task_.scale;
      if constexpr (Form::kCapped) score = task_.softcap * tanh(score / task_.softcap);
      if constexpr (present<Mask>)
        score = with_mask(score, entry(2 * tile + i % 2, i / 2), task_.masked_score, Form::kMaskReplaces);
      score = roundings_.after_mask(score);
    }

    // Only the last tile, and those on the causal diagonal, have keys that must not count.
    if (const int last = first_key(kv_tile) + Keys - 1;
        last >= task_.keys || (Form::kCausal && last > top + task_.causal_offset)) {
#pragma unroll
      for (int row = 2 * tile; row < 2 * tile + 2; ++row) {
        const int end = Form::kCausal ? smaller(task_.keys, query_of(row) + task_.causal_offset + 1) : task_.keys;
        const int ahead = end - key_of(kv_tile, 0);
#pragma unroll
        for (int i = 0; i < Keys / 4; ++i)
          if (i / 2 * 8 + i % 2 >= ahead) score_at(products, row, i) = -infinity();
      }
    }
    return {weigh_row(kv_tile, 2 * tile, products), weigh_row(kv_tile, 2 * tile + 1, products)};
  }

  // `sum(n, i)` is accumulator i of the row's n-th tile of 8 columns.
  template <int Width, class Sum, class Writer = NoTap>
  __forceinline__ void store(int row, const Sum& sum, Writer&& writer = {}) const {
    const float total = row_total(totals_[row]);
    float factor = factor_of(total);
    if constexpr (Rounds::kAny) factor *= roundings_.result_scale;
    if (query_of(row) >= task_.y.shape[2]) return;
    const i64 line = &task_.y(batch, head, query_of(row), 0) - task_.y.data;
    const int first = threadIdx.x % 4 * 2;
    const auto store_pair = [&](int n) {
      writer.store(task_.y.data, line + first + 8 * n,
                   Vector<float, 2>{sum(n, row % 2 * 2) * factor, sum(n, row % 2 * 2 + 1) * factor});
    };
    if (total != total && task_.zero_nan_rows) {
#pragma unroll 1
      for (int column = threadIdx.x % 4; column < task_.y.shape[3]; column += 4)
        writer.store(task_.y.data, line + column, Vector<float, 1>{});
    } else if (task_.y.shape[3] == Width) {  // A branch for each store would take as long as the softmax.
#pragma unroll
      for (int n = 0; n < Width / 8; ++n) store_pair(n);
    } else {
#pragma unroll
      for (int n = 0; n < Width / 8; ++n)
        if (first + 8 * n < static_cast<int>(task_.y.shape[3])) store_pair(n);
    }
  }

  // The same for a width that is a multiple of 4. Neighbouring lanes swap pairs, so that a store fills whole sectors.
  template <int Width, class Sum>
  __forceinline__ void store_in_fours(int row, const Sum& sum) const {
    if constexpr (sizeof(Y) != 2) {
      store<Width>(row, sum);
    } else {
      const float total = row_total(totals_[row]);
      const float factor = factor_of(total);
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
  static float& score_at(float (&scores)[Keys / 2], int row, int i) { return scores[i / 2 * 4 + row % 2 * 2 + i % 2]; }

  __forceinline__ float weigh_row(int kv_tile, int row, float (&scores)[Keys / 2]) {
    const auto score = [&](int i) -> float& { return score_at(scores, row, i); };
    float peaks[2] = {fmax(peaks_[row], score(0)), score(1)};
#pragma unroll
    for (int i = 2; i < Keys / 4; ++i) peaks[i % 2] = fmax(peaks[i % 2], score(i));
    const float peak = row_maximum(fmax(peaks[0], peaks[1]));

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

  // What a row's sums are multiplied by. A total is 0, or about 1 and more, so its quick reciprocal is good to a bit.
  float factor_of(float total) const {
    if (total == 0 && task_.zero_masked_rows) return 0;
    return Rounds::kOfWeights ? total / total : Form::kExact ? 1 / total : approximate::reciprocal(total);
  }

  auto entry(int row, int i) const {
    if constexpr (kBits)
      return (entries_[row][0][0] >> i & 1) != 0;
    else
      return entries_[row][i / kRun][i % kRun];
  }

  int query_of(int row) const { return top + threadIdx.x / 32 * 16 * Tiles + 8 * row + threadIdx.x % 32 / 4; }
  int key_of(int kv_tile, int i) const { return first_key(kv_tile) + i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2; }

  const AttentionTask<Mask, MaskRank, Y>& task_;
  const Rounds roundings_;
  Vector<Mask, kRun> entries_[2 * Tiles][kBits ? 1 : Keys / 4 / kRun];
  float peaks_[2 * Tiles];
  float totals_[2 * Tiles] = {};  // Of this lane's keys alone, until `store`.
};

// The weights of 16 keys as an A operand: accumulators already lie in that form.
template <class T>
Vector<u32, 4> pack_weights(const float* p) {
  return {pack_pair<T>(p[0], p[1]), pack_pair<T>(p[2], p[3]), pack_pair<T>(p[4], p[5]), pack_pair<T>(p[6], p[7])};
}

// The same for a whole KV tile, for wgmma. The empty asm keeps the packing from sinking in between the wgmmas.
template <class T, int Count>
__forceinline__ void pack_tile_of_weights(const float (&p)[8 * Count], Vector<u32, 4> (&weights)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    Vector<u32, 4>& w = weights[i] = pack_weights<T>(&p[8 * i]);
    asm volatile("" : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3])::"memory");
  }
}

}  // namespace ortx::device
