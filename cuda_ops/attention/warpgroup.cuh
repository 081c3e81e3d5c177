// Flash attention on sm_90a, in 16 bits. A block has `Queries` of one head, and goes over its keys and values a KV tile
// at a time, with two stages in shared memory. Several blocks share a multiprocessor, so one's softmax overlaps
// another's wgmmas.
//
//   Each warpgroup  Has 64 queries. For every KV tile it computes S = Q K^T from shared memory, turns S into weights P
//                   with the online softmax, and adds P V to its sums, with P straight from the registers.
//   Thread 0        Also issues every TMA load. There is no producer warp.
//
// Barriers:
//   arrived[0], [1]  An mbarrier for each stage: TMA has delivered its keys and values, and with the first the queries.
//   __syncthreads    At the start, that the mbarriers are initialised. In the loop, that every warp has finished with a
//                    stage before it is refilled.
#pragma once

#include "cuda_ops/attention/online_softmax.cuh"
#include "cuda_ops/device/wgmma.cuh"

namespace ortx::device {

// Heads lie in shared memory as panels of 64 columns, which is 128 bytes. `Scores` and `Values` are the wgmmas.
template <class Form, int Queries, int Keys, int Panels, int ValuePanels, class T, class Scores, class Values,
          class Mask, int MaskRank, class Y, class Rounds, class Tap>
__forceinline__ void warpgroup_attention(const TensorMap& q, const TensorMap& k, const TensorMap& v,
                                         const AttentionTask<Mask, MaskRank, Y>& task, const Rounds& roundings,
                                         const Tap& tap) {
  static_assert(sizeof(T) == 2, "wgmma can read V transposed only in 16 bits");
  static_assert(Queries % 64 == 0 && Queries <= 256, "a warpgroup has 64 queries, and a TMA box up to 256");
  static_assert(Keys % 16 == 0 && Keys <= 256, "P V takes 16 keys at a time, and Q K^T up to 256");
  constexpr int kQueryBytes = Panels * Queries * 128;
  constexpr int kPanelBytes = Keys * 128;
  constexpr int kStageBytes = (Panels + ValuePanels) * kPanelBytes;
  const int warp = warp_index();
  const Barrier arrived{shared_address(dynamic_shared())};
  const u32 queries = arrived.address + 1024;  // The swizzle needs panels aligned to 1024 bytes.
  const auto panel_of = [&](int kv_tile, int panel) {
    return queries + kQueryBytes + kv_tile % 2 * kStageBytes + panel * kPanelBytes;
  };
  OnlineSoftmax<Form, Queries, 1, Keys, Mask, MaskRank, Y, Rounds> softmax(task, roundings);
  const auto load_kv_tile = [&](int kv_tile) {
    if (warp != 0 || kv_tile >= softmax.kv_tiles || !is_elected()) return;
    arrived[kv_tile % 2].arrive_expecting(kStageBytes + (kv_tile == 0 ? kQueryBytes : 0));
#pragma unroll
    for (int panel = 0; panel < Panels; ++panel) {
      if (kv_tile == 0)
        q.load_box(queries + panel * Queries * 128, arrived[0], 64 * panel, softmax.top, softmax.head, softmax.batch);
      k.load_box(panel_of(kv_tile, panel), arrived[kv_tile % 2], 64 * panel, softmax.first_key(kv_tile),
                 softmax.key_head, softmax.batch);
    }
#pragma unroll
    for (int panel = 0; panel < ValuePanels; ++panel)
      v.load_box(panel_of(kv_tile, Panels + panel), arrived[kv_tile % 2], 64 * panel, softmax.first_key(kv_tile),
                 softmax.key_head, softmax.batch);
  };

  if (warp == 0 && is_elected()) {
    q.prefetch_descriptor();
    k.prefetch_descriptor();
    v.prefetch_descriptor();
    arrived[0].init(1);
    arrived[1].init(1);
    publish_barriers();
  }
  __syncthreads();
  wait_for_producers();
  load_kv_tile(0);
  load_kv_tile(1);

  const u32 own_queries = queries + warp / 4 * 64 * 128;
  float sums[ValuePanels][32] = {};
#pragma unroll 1
  for (int kv_tile = 0; kv_tile < softmax.kv_tiles; ++kv_tile) {
    // S = Q K^T, 32 bytes of the head at a time.
    softmax.fetch_mask(kv_tile);
    float p[1][Keys / 2] = {};
    arrived[kv_tile % 2].wait(kv_tile / 2 % 2);
    pin(p);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < 4 * Panels; ++i)
      Scores::run(p[0], matrix_descriptor<128>(own_queries + i / 4 * Queries * 128) + i % 4 * 2,
                  matrix_descriptor<128>(panel_of(kv_tile, i / 4)) + i % 4 * 2);
    wgmma_commit();
    wgmma_wait<0>();
    pin(p);

    // The online softmax.
    const Vector<float, 2> fades = softmax.weigh(kv_tile, 0, p[0]);
#pragma unroll
    for (int i = 0; i < 32 * ValuePanels; ++i) sums[i / 32][i % 32] *= fades[i / 2 % 2];
    Vector<u32, 4> weights[Keys / 16];
    pack_tile_of_weights<T>(p[0], weights);

    // O += P V.
    pin(sums);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < Keys / 16; ++i)
#pragma unroll
      for (int panel = 0; panel < ValuePanels; ++panel)
        Values::run(sums[panel], weights[i], matrix_descriptor<128>(panel_of(kv_tile, Panels + panel) + i * 16 * 128));
    wgmma_commit();
    wgmma_wait<0>();
    pin(sums);

    if (kv_tile + 2 < softmax.kv_tiles) __syncthreads();
    load_kv_tile(kv_tile + 2);
  }

  auto writer = tap.writer();
#pragma unroll
  for (int row = 0; row < 2; ++row)
    softmax.template store<64 * ValuePanels>(row, [&](int n, int i) { return sums[n / 8][n % 8 * 4 + i]; }, writer);
  writer.template finish<2 * Queries>(blockIdx.x);
}

}  // namespace ortx::device
