// GEMM of a prompt with large weights, on sm_90a. The weights are the A operand of wgmma, so that 4-bit ones can be
// unpacked in registers, and x is its B operand. The sums come out transposed, and go through shared memory.
//
// A block takes 128 features and `Tokens` rows of x.
//   Warpgroups 0 and 1  The consumers, with 64 of the features each.
//   Warpgroup 2         The producer. One thread issues the TMA loads. It gives its registers away, and exits early.
//
// Such a product is bound by the L2 cache unless its tiles are large, and then there are few of them. So the `SplitK`
// blocks of a cluster may share out K.
//
// Barriers:
//   full, empty       As in pipeline.cuh.
//   __syncthreads     Nobody uses an mbarrier before it is initialised.
//   Named barrier 1   The consumers are done with the stages, whose memory the sums take; and the sums are staged.
//   The cluster's     With split-K, that the sums are staged, and at the end that they have been read.
#pragma once

#include "cuda_ops/device/collective.cuh"
#include "cuda_ops/device/wgmma.cuh"
#include "cuda_ops/matrix/nibbles.cuh"
#include "cuda_ops/matrix/packed_weights.cuh"

namespace ortx::device {

inline constexpr int kPromptConsumers = 256;  // Threads.

// The stages of one block. Each has x in swizzled boxes of 64 along K, and then the weights.
template <int Tokens, int Stages, int Bits>
struct PromptRing {
  static constexpr int kTileK = prompt_tile_k(Bits);
  static constexpr int kBoxBytes = Tokens * 128;
  static constexpr int kStageBytes = prompt_stage_bytes(Tokens, Bits);
  static_assert(Stages >= 3, "one stage is multiplied, one let go, and one on its way");

  const TensorMap& x;
  const TensorMap& weights;
  int first_token;
  int first_feature;
  int first_k_tile;
  int k_tiles;
  u32 base = shared_address(dynamic_shared());
  Barrier full{base + Stages * kStageBytes};
  Barrier empty = full[Stages];

  u32 box(int k_tile, int index) const { return base + k_tile % Stages * kStageBytes + index * kBoxBytes; }
  u32 weights_at(int k_tile) const { return box(k_tile, kTileK / 64); }

  void fetch_weights(int k_tile) const {
    full[k_tile % Stages].arrive_expecting(kStageBytes);
    const int k = (first_k_tile + k_tile) * kTileK;
    weights.template load_weights<1>(weights_at(k_tile), full[k_tile % Stages], Bits == 4 ? k / 8 : k, first_feature, 0,
                                     eviction_policy(true));
  }
  void fetch_x(int k_tile) const {
    for (int i = 0; i < kTileK / 64; ++i)
      x.load_box(box(k_tile, i), full[k_tile % Stages], (first_k_tile + k_tile) * kTileK + 64 * i, first_token, 0);
  }

  void wait(int k_tile) const { full[k_tile % Stages].wait(k_tile / Stages % 2); }
  void release(int k_tile) const {
    if (k_tile >= 0 && threadIdx.x % kWarpSize == 0) empty[k_tile % Stages].arrive();
  }
  void refill(int k_tile) const {
    empty[k_tile % Stages].wait((k_tile / Stages - 1) % 2);
    fetch_weights(k_tile);
    fetch_x(k_tile);
  }
};

// The row of the block's weights whose sums a lane holds, with the row 8 further on.
inline int my_feature() { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4; }

// The mainloop for each kind of weights. Its constructor runs before the PDL wait.
template <class Weights>
struct PromptMainloop {
  static constexpr int kBits = 16;

  template <class Ring>
  PromptMainloop(const Weights& /*weights*/, const Ring& /*ring*/, int /*n*/) {}

  template <class Mma, class Ring, int Count>
  __forceinline__ void run(const Ring& ring, float (&sums)[Count]) {
#pragma unroll 1
    for (int k_tile = 0; k_tile < ring.k_tiles; ++k_tile) {
      const u64 left = matrix_descriptor<128>(ring.weights_at(k_tile) + threadIdx.x / 128 * 64 * 128);
      const u64 right = matrix_descriptor<128>(ring.box(k_tile, 0));
      ring.wait(k_tile);
      wgmma_fence();
#pragma unroll
      for (int step = 0; step < 4; ++step) Mma::run(sums, left + 2 * step, right + 2 * step);
      wgmma_commit();
      wgmma_wait<1>();
      ring.release(k_tile - 1);
    }
  }
};

// It unpacks one half of a k-tile while the tensor cores multiply the other. Scales come a k-tile ahead.
template <int Block, class Zero>
struct PromptMainloop<PackedWeights<f16, 4, Block, Zero>> {
  static constexpr int kBits = 4;
  static constexpr int kTileK = prompt_tile_k(kBits);
  static constexpr int kBlocks = ceil_div(kTileK, Block);
  struct Scales {
    Vector<f16, kBlocks> scales[2];
    float zeros[2][kBlocks];
  };

  const PackedWeights<f16, 4, Block, Zero>& weights;
  i64 features[2];
  Scales next;

  template <class Ring>
  PromptMainloop(const PackedWeights<f16, 4, Block, Zero>& weights, const Ring& ring, int n)
      : weights(weights),
        features{smaller(ring.first_feature + my_feature(), n - 1),
                 smaller(ring.first_feature + my_feature() + 8, n - 1)} {
    const f16* row = weights.scales + (threadIdx.x % 2 == 0 ? features[0] : features[1]) * weights.scale_stride;
    for (int block = threadIdx.x % 4 / 2 * 32; block < weights.scale_stride; block += 64) prefetch_line(row + block);
    load(ring.first_k_tile);
  }

  void load(int k_tile) {
    const int first = k_tile * kTileK / Block;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      next.scales[row] = load_vector<kBlocks>(weights.scales + features[row] * weights.scale_stride + first);
#pragma unroll
      for (int i = 0; i < kBlocks; ++i) next.zeros[row][i] = zero_point(weights, features[row], first + i);
    }
  }

  template <class Mma, class Ring, int Count>
  __forceinline__ void run(const Ring& ring, float (&sums)[Count]) {
    // A lane's two neighbours along K are one byte, which goes into both halves of a word.
    const u32 my_byte = 0x4040 + 0x0101 * (threadIdx.x % 4);
    Vector<u32, 4> operands[2][4];
#pragma unroll 1
    for (int k_tile = 0; k_tile < ring.k_tiles; ++k_tile) {
      const Scales tile = next;
      load(ring.first_k_tile + smaller(k_tile + 1, ring.k_tiles - 1));
      const u8* codes = dynamic_shared() + (ring.weights_at(k_tile) - ring.base) + my_feature() * kTileK / 2;
      ring.wait(k_tile);

#pragma unroll
      for (int half = 0; half < 2; ++half) {
#pragma unroll
        for (int row = 0; row < 2; ++row) {
          const auto words = load_vector<8>(reinterpret_cast<const u32*>(codes + 8 * row * kTileK / 2 + 32 * half));
#pragma unroll
          for (int word = 0; word < 8; ++word) {
            const int block = (64 * half + 8 * word) / Block;
            operands[half][word / 2][row + word % 2 * 2] = expand_nibbles<false, true>(
                __byte_perm(words[word], 0, my_byte), tile.zeros[row][block], widen(tile.scales[row][block]));
          }
        }
        wgmma_fence();
#pragma unroll
        for (int step = 0; step < 4; ++step)
          Mma::run(sums, operands[half][step], matrix_descriptor<128>(ring.box(k_tile, half)) + 2 * step);
        wgmma_commit();
        wgmma_wait<1>();
        if (half == 0) ring.release(k_tile - 1);
      }
    }
  }
};

// Stores up to `Tokens` rows of 128 features. A thread keeps to one vector of columns. It is made while the sums still
// fill the registers, and fetches as many operands as there is room for beside them.
template <int Tokens, class Store>
class TokenStore {
  static constexpr int kVectors = kPromptFeatures / Store::kWidth;
  static constexpr int kStride = kPromptConsumers / kVectors;
  static constexpr int kItems = ceil_div(Tokens, kStride);
  static constexpr int kRowBytes = sizeof(typename Store::ByRow);
  static constexpr int kMostInBatch = kRowBytes <= 16 ? 16 : kRowBytes <= 32 ? 8 : 4;
  static constexpr int kBatch = kItems < kMostInBatch ? kItems : kMostInBatch;
  static constexpr int kEarly = Tokens > 128 ? kBatch / 2 : kBatch;

 public:
  __forceinline__ TokenStore(const Store& store, int first_token, int m, int first_feature, int n)
      : store_(store),
        first_token_(first_token),
        m_(m),
        feature_(smaller(first_feature + column(), n - Store::kWidth)),
        is_inside_(first_feature + column() < n),
        by_column_(store.load_by_column(feature_)) {
    fetch(0, 0, kEarly);
  }

  // `sums_at(token, column)` gives a vector of sums, counting from this store's corner.
  template <class SumsAt>
  __forceinline__ void finish(const SumsAt& sums_at) {
#pragma unroll 1
    for (int first = 0; is_inside_ && first < kItems; first += kBatch) {
      if (first > 0) fetch(first, 0, kEarly);
      fetch(first, kEarly, kBatch);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int row = first_token_ + token(first + i);
        const auto results = store_.compute({by_row_[i], by_column_}, sums_at(token(first + i), column()));
        if (row < m_) store_.write(row, feature_, results);
      }
    }
  }

 private:
  static_assert(kItems % kBatch == 0 && Tokens % kStride == 0, "the rows are whole batches");
  static int column() { return threadIdx.x % kVectors * Store::kWidth; }
  static int token(int item) { return threadIdx.x / kVectors + item * kStride; }

  __forceinline__ void fetch(int first, int begin, int end) {
#pragma unroll
    for (int i = begin; i < end; ++i)
      by_row_[i] = store_.load_by_row(smaller(first_token_ + token(first + i), m_ - 1), feature_);
  }

  const Store& store_;
  const int first_token_;
  const int m_;
  const int feature_;
  const bool is_inside_;
  const typename Store::ByColumn by_column_;
  typename Store::ByRow by_row_[kBatch];
};

template <int Tokens, int Stages, int SplitK, class Mma, class Weights, class Store>
__forceinline__ void prompt_gemm(const TensorMap& x, const TensorMap& weight_map, const Weights& weights, int m, int n,
                                 int k, Divisor token_tiles, const Store& store) {
  using Mainloop = PromptMainloop<Weights>;
  using Ring = PromptRing<Tokens, Stages, Mainloop::kBits>;
  constexpr int kPitch = kPromptFeatures + 4;
  constexpr int kProducer = kPromptConsumers / kWarpSize;  // Its warp.
  static_assert(Tokens * kPitch * 4 <= Stages * Ring::kStageBytes, "the sums take the stages' place");

  const int thread = threadIdx.x;
  const int warp = warp_index();
  const int cluster = blockIdx.x / SplitK;
  const int part = blockIdx.x % SplitK;
  const int k_tiles = ceil_div(k, Ring::kTileK);
  const int first_k_tile = k_tiles * part / SplitK;
  const Ring ring{x,
                  weight_map,
                  cluster % token_tiles * Tokens,
                  cluster / token_tiles * kPromptFeatures,
                  first_k_tile,
                  k_tiles * (part + 1) / SplitK - first_k_tile};
  const int early = smaller(Stages, ring.k_tiles);

  // The weights are constants, so they start to come while the previous kernel runs.
  if (warp == kProducer && is_elected()) {
    x.prefetch_descriptor();
    for (int stage = 0; stage < Stages; ++stage)
      ring.full[stage].init(1), ring.empty[stage].init(kPromptConsumers / kWarpSize);
    publish_barriers();
    for (int k_tile = 0; k_tile < early; ++k_tile) ring.fetch_weights(k_tile);
  }
  __syncthreads();

  // 128 x 40 + 256 x 232 registers are what the block was launched with: 384 x 168.
  if (warp >= kProducer) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (warp != kProducer || !is_elected()) return;
    wait_for_producers();
    for (int k_tile = 0; k_tile < early; ++k_tile) ring.fetch_x(k_tile);
    for (int k_tile = early; k_tile < ring.k_tiles; ++k_tile) ring.refill(k_tile);
    return;
  }
  asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  Mainloop mainloop(weights, ring, n);
  wait_for_producers();

  float sums[1][Tokens / 2] = {};
  pin(sums);
  mainloop.template run<Mma>(ring, sums[0]);
  wgmma_wait<0>();
  pin(sums);

  // The epilogue. Each part of split-K finishes its share of the tokens.
  const int own_tokens = Tokens / SplitK * part;
  TokenStore<Tokens / SplitK, Store> output(store, ring.first_token + own_tokens, m, ring.first_feature, n);
  auto* staged = reinterpret_cast<float (*)[kPitch]>(dynamic_shared());
  sync_first_threads<kPromptConsumers>();
#pragma unroll
  for (int i = 0; i < Tokens / 2; ++i)
    staged[i / 4 * 8 + thread % 4 * 2 + i % 2][my_feature() + i / 2 % 2 * 8] = sums[0][i];
  if constexpr (SplitK > 1)
    cluster_barrier();
  else
    sync_first_threads<kPromptConsumers>();

  output.finish([&](int token, int column) {
    const float* place = &staged[own_tokens + token][column];
    if constexpr (SplitK == 1) return load_vector<Store::kWidth>(place);
    Vector<float, Store::kWidth> total{};
#pragma unroll
    for (int other = 0; other < (SplitK > 1 ? SplitK : 0); ++other) {
      const auto addend = load_vector<Store::kWidth>(in_block(place, other));
#pragma unroll
      for (int i = 0; i < Store::kWidth; ++i) total[i] += addend[i];
    }
    return total;
  });
  if constexpr (SplitK > 1) cluster_barrier<false>();
}

}  // namespace ortx::device
