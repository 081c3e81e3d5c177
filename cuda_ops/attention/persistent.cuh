// Flash attention on sm_90a, in 16 bits, for problems that fill the GPU. A block stays on its multiprocessor and works
// through items, each 64 x Groups queries of one head, so the next item's loads overlap this one's work.
//
//   Warpgroups 0 to Groups - 1  The consumers, with 64 queries each. While the tensor cores add one KV tile's P V to
//                               the sums, a consumer turns the next tile's scores S = Q K^T into weights P.
//   The last warpgroup          The producer. One thread issues the TMA loads. It gives most of its registers away.
//
// Queries, and KV tiles, each go through a ring of stages with mbarriers `full` and `empty`, as in matrix/pipeline.cuh.
// Named barrier 1 + g is consumer g's turn to issue its wgmmas, so that one's softmax falls on another's products.
#pragma once

#include "cuda_ops/attention/online_softmax.cuh"
#include "cuda_ops/device/wgmma.cuh"

namespace ortx::device {

// Each thread counts for itself the stages that it has been through.
template <int Stages, int StageBytes>
struct Ring {
  Barrier barriers;
  u32 memory;

  void init(int warps) const {
    for (int stage = 0; stage < Stages; ++stage) barriers[stage].init(1), barriers[Stages + stage].init(warps);
  }
  u32 address(u32 turn) const { return memory + turn % Stages * StageBytes; }
  Barrier full(u32 turn) const { return barriers[turn % Stages]; }

  void acquire(u32 turn) const {
    barriers[Stages + turn % Stages].wait(turn / Stages % 2 ^ 1);
    full(turn).arrive_expecting(StageBytes);
  }
  void wait(u32 turn) const { full(turn).wait(turn / Stages % 2); }
  void release(u32 turn) const {
    if (threadIdx.x % 32 == 0) barriers[Stages + turn % Stages].arrive();
  }
};

// Heads lie in shared memory as panels of 64 columns, which is 128 bytes. `FirstScores`, which overwrites its sums,
// `Scores` and `Values` are the wgmmas.
template <class Form, int Groups, int Keys, int Stages, int Panels, int ValuePanels, class T, class FirstScores,
          class Scores, class Values, class Mask, int MaskRank, class Y>
__forceinline__ void persistent_attention(const TensorMap& q, const TensorMap& k, const TensorMap& v,
                                          const AttentionTask<Mask, MaskRank, Y>& task, int items) {
  static_assert(sizeof(T) == 2, "wgmma can read V transposed only in 16 bits");
  static_assert(Keys % 16 == 0 && Keys <= 256, "P V takes 16 keys at a time, and Q K^T up to 256");
  static_assert(Groups == 2 || Groups == 3, "the registers are shared out for two or three consumers");
  static_assert(Stages >= 2, "a consumer takes the next KV tile before it lets go of this one");
  constexpr int kQueries = 64 * Groups;
  constexpr int kQueryBytes = Panels * kQueries * 128;
  constexpr int kPanelBytes = Keys * 128;
  using Softmax = OnlineSoftmax<Form, kQueries, 1, Keys, Mask, MaskRank, Y>;
  const u32 base = shared_address(dynamic_shared());
  const Ring<2, kQueryBytes> queries{{base}, base + 1024};  // The swizzle needs panels aligned to 1024 bytes.
  const Ring<Stages, (Panels + ValuePanels) * kPanelBytes> tiles{{base + 32}, base + 1024 + 2 * kQueryBytes};
  const int warp = warp_index();
  const int group = warp / 4;

  if (warp == 4 * Groups && is_elected()) {
    q.prefetch_descriptor();
    k.prefetch_descriptor();
    v.prefetch_descriptor();
    queries.init(4 * Groups);
    tiles.init(4 * Groups);
    publish_barriers();
  }
  __syncthreads();

  // The registers add up to what the block was launched with: 384 x 168, or 512 x 128.
  if (group == Groups) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Groups == 3 ? 32 : 40));
    if (warp != 4 * Groups || !is_elected()) return;
    wait_for_producers();
    for (u32 item = blockIdx.x, round = 0, turn = 0; item < items; item += gridDim.x, ++round) {
      const Softmax at(task, {}, item);
      queries.acquire(round);
#pragma unroll
      for (int panel = 0; panel < Panels; ++panel)
        q.load_box(queries.address(round) + panel * kQueries * 128, queries.full(round), 64 * panel, at.top, at.head,
                   at.batch);
#pragma unroll 1
      for (int kv_tile = 0; kv_tile < at.kv_tiles; ++kv_tile, ++turn) {
        tiles.acquire(turn);
#pragma unroll
        for (int panel = 0; panel < Panels + ValuePanels; ++panel)
          (panel < Panels ? k : v)
              .load_box(tiles.address(turn) + panel * kPanelBytes, tiles.full(turn),
                        64 * (panel < Panels ? panel : panel - Panels), kv_tile * Keys, at.key_head, at.batch);
      }
    }
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Groups == 3 ? 160 : 232));
    wait_for_producers();
    const auto take_turn = [&] { asm volatile("bar.sync %0, 256;" ::"r"(1 + group) : "memory"); };
    const auto pass_turn = [&] { asm volatile("bar.arrive %0, 256;" ::"r"(1 + (group + 1) % Groups) : "memory"); };
    if (group == Groups - 1) pass_turn();
#pragma unroll 1
    for (u32 item = blockIdx.x, round = 0, turn = 0; item < items; item += gridDim.x, ++round) {
      Softmax softmax(task, {}, item);
      float sums[ValuePanels][32] = {};
      float scores[1][Keys / 2];
      Vector<u32, 4> weights[Keys / 16];

      const auto start_scores = [&](u32 stage) {
        const u64 left = matrix_descriptor<128>(queries.address(round) + group * 64 * 128);
        const u64 right = matrix_descriptor<128>(tiles.address(stage));
        wgmma_fence();
        FirstScores::run(scores[0], left, right);
#pragma unroll
        for (int i = 1; i < 4 * Panels; ++i)
          Scores::run(scores[0], left + i / 4 * kQueries * 8 + i % 4 * 2, right + i / 4 * Keys * 8 + i % 4 * 2);
        wgmma_commit();
      };
      const auto start_values = [&](u32 stage) {
        const u64 right = matrix_descriptor<128>(tiles.address(stage) + Panels * kPanelBytes);
        pin(sums);
        wgmma_fence();
#pragma unroll
        for (int i = 0; i < Keys / 16; ++i)
#pragma unroll
          for (int panel = 0; panel < ValuePanels; ++panel)
            Values::run(sums[panel], weights[i], right + panel * Keys * 8 + i * 16 * 8);
        wgmma_commit();
      };

      softmax.fetch_mask(0);
      queries.wait(round);
      tiles.wait(turn);
      take_turn();
      start_scores(turn);
      pass_turn();
      wgmma_wait<0>();
      pin(scores);
      softmax.weigh(0, 0, scores[0]);
      pack_tile_of_weights<T>(scores[0], weights);

#pragma unroll 1
      for (int kv_tile = 1; kv_tile < softmax.kv_tiles; ++kv_tile, ++turn) {
        softmax.fetch_mask(kv_tile);
        tiles.wait(turn + 1);
        take_turn();
        start_scores(turn + 1);
        start_values(turn);
        pass_turn();
        wgmma_wait<1>();
        pin(scores);
        const Vector<float, 2> fades = softmax.weigh(kv_tile, 0, scores[0]);
        pin(scores);
        wgmma_wait<0>();
        pin(sums);
        pin(scores);
        tiles.release(turn);
#pragma unroll
        for (int i = 0; i < 32 * ValuePanels; ++i) sums[i / 32][i % 32] *= fades[i / 2 % 2];
        pack_tile_of_weights<T>(scores[0], weights);
      }

      queries.release(round);
      start_values(turn);
      wgmma_wait<0>();
      pin(sums);
      tiles.release(turn++);
#pragma unroll
      for (int row = 0; row < 2; ++row)
        softmax.template store_in_fours<64 * ValuePanels>(row,
                                                          [&](int n, int i) { return sums[n / 8][n % 8 * 4 + i]; });
    }
    if (group == 0) take_turn();
  }
}

}  // namespace ortx::device
