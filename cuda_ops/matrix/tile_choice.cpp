#include "cuda_ops/matrix/tile_choice.h"

#include <algorithm>
#include <cmath>

#include "cuda_ops/matrix/simt.h"

namespace ortx::cuda {
namespace {

constexpr size_t kMostCandidates = 24;
constexpr int kMostStages = 12;
constexpr int64_t kMostParts = 8;
constexpr int64_t kFewestKTilesInPart = 8;
constexpr int64_t kElementsInL2 = 1 << 23;

// The tile model's constants, fitted to what --tune measures on Hopper. scripts/fit_tile_model.py refits them.
// Times are in cycles. A rate is of m x n x bytes of K, for each cycle of a multiprocessor.
constexpr double kWgmmaRate = 4096;
constexpr double kMmaRate = 2400;
constexpr double kExactMmaRate = 800;
constexpr double kLoneWarpgroupSlowdown = 1.58;  // With nothing to overlap, it cannot keep the tensor cores busy.
constexpr double kIm2colFetchWeight = 0.868;     // Of A, where it comes through windows.
constexpr double kLoadBytesPerCycle = 55.1;
constexpr double kL2BytesPerCycle = 5890;  // For all multiprocessors together.
constexpr double kLoadIssueCycles = 64.5;  // For each k-tile.
constexpr double kLoadLatencyCycles = 2150;
constexpr double kStoreCyclesPerElement = 0.0281;
constexpr double kOperandCyclesPerElement = 0.0212;  // For each operand of the epilogue.
constexpr double kSpecialCyclesPerElement = 0.0343;  // For each of its special functions.
// Rows of odd length are stored an element at a time.
constexpr double kOddStoreSlowdown = 7.32;
constexpr double kPersistentOddStoreSlowdown = 1.3;  // Set by whole runs of GPT-2, not by the fit.
// Each row of a tile then ends in part of a sector, which is slow where the output does not fit the L2 cache.
constexpr double kOddRowCycles = 19;
constexpr double kTileCycles = 244;                // Of a persistent block's epilogue,
constexpr double kColumnCycles = 6.68;             // and for each column of the tile.
constexpr double kPersistentExposedStore = 1.06;   // The weight of the last epilogue, which nothing hides.
constexpr double kCooperativeExposedStore = 1.15;  // The same, of every epilogue.
constexpr double kPersistentStartCycles = 79.5;
constexpr double kMulticastStartCycles = 1570;  // A pair of blocks starts later than a lone one.
constexpr double kIdleWaveSaving = 0.37;        // The share of its idle places by which a last wave is quicker.
constexpr double kSplitKCycles = 346;
constexpr double kSplitKCyclesPerBlock = 175;
constexpr double kSplitKCyclesPerElement = 0.484;
constexpr double kSecondLaunchCycles = 4140;  // That which adds up partial sums.
constexpr double kPartialSumsPerCycle = 384;
constexpr double kCrowdingWaves = 0.303;  // Blocks that PDL starts beside the previous kernel's are not spread evenly.
constexpr double kBlockStartCycles = 515;
constexpr double kWideTileCycles = 9140;                 // Its epilogue runs out of registers.
[[maybe_unused]] constexpr double kLaunchCycles = 94.6;  // The same for every tile, but the fit needs it.
constexpr double kLoneBlockCycles = 18.6;  // A block that fills its multiprocessor gains nothing from PDL.

// How many blocks a multiprocessor holds at once.
int64_t resident_blocks(const TileConfig& tile, const Target& target) {
  constexpr int64_t kReservedBytes = 1200;
  const int area = tile.m * tile.n;
  const int64_t by_registers = tile.persistent || area > 128 * 128 ? 1 : area > 64 * 96 ? 2 : 4;
  return std::clamp<int64_t>(target.shared_bytes / (tile.shared_bytes() + kReservedBytes), 1, by_registers);
}

// The second launch has no epilogue for zero points, or for pairs.
bool can_store_partial_sums(const TileProblem& gemm) {
  return gemm.batch == 1 && gemm.element_bytes > 1 && !gemm.odd && !gemm.paired;
}

double fourth_power(double x) { return x * x * x * x; }

// A rough time in cycles, beyond kLaunchCycles. It only has to order the candidates.
double estimate(const TileConfig& tile, const TileProblem& gemm, int64_t k_tiles, const Target& target) {
  const int64_t blocks = tile.blocks(gemm.batch, gemm.m, gemm.n);
  const double area = tile.m * tile.n;
  // Large clusters leave some multiprocessors over.
  const int64_t usable = tile.persistent    ? tile.most_blocks(gemm.n, target)
                         : tile.split_k > 2 ? target.clusters_at_once * target.largest_cluster
                                            : target.multiprocessors;
  const auto waves = static_cast<double>(ceil_div(blocks, usable));
  const auto readers = static_cast<double>(std::min<int64_t>(blocks, usable));
  const double busy_waves = waves - kIdleWaveSaving * (waves - static_cast<double>(blocks) / readers);
  const double start = kPersistentStartCycles + (tile.multicast > 1 ? kMulticastStartCycles : 0);
  const int64_t resident = resident_blocks(tile, target);
  const double together = std::min(static_cast<double>(resident), waves);

  // A k-tile waits for the slowest of the tensor cores, the L2 cache's bandwidth and its latency.
  const bool lone_warpgroup = tile.m == 64 && !tile.persistent && together == 1;
  const double rate = gemm.simt                        ? simt_rate(tile)
                      : gemm.kind == TensorCores::warp ? (gemm.exact ? kExactMmaRate : kMmaRate)
                      : lone_warpgroup                 ? kWgmmaRate / kLoneWarpgroupSlowdown
                                                       : kWgmmaRate;
  const double multiply = area * tile.k_bytes / rate;
  const double fetched = tile.m * (gemm.taps > 1 ? kIm2colFetchWeight : 1) +
                         tile.n / (tile.stationary_k_tiles > 0 ? waves : tile.multicast);
  const double load =
      fetched * tile.k_bytes / std::min(kLoadBytesPerCycle, kL2BytesPerCycle / readers) + kLoadIssueCycles;
  const double latency = kLoadLatencyCycles / tile.stages / together;
  const double k_tile = std::sqrt(std::sqrt(fourth_power(multiply) + fourth_power(load) + fourth_power(latency)));
  const double mainloop = k_tile * static_cast<double>(ceil_div(k_tiles, tile.split_k)) +
                          (gemm.odd && gemm.batch * gemm.m * gemm.n > kElementsInL2 ? kOddRowCycles * tile.m : 0);

  if (tile.stores_partial_sums())
    return busy_waves * (mainloop + kCooperativeExposedStore * kStoreCyclesPerElement * area) + start +
           kSecondLaunchCycles + static_cast<double>(gemm.m * gemm.n * tile.split_k) / kPartialSumsPerCycle;

  const auto operands = static_cast<double>(gemm.operands);
  double store = area / tile.split_k *
                 (kStoreCyclesPerElement + kOperandCyclesPerElement * operands +
                  kSpecialCyclesPerElement * gemm.special_functions);
  if (gemm.paired) store /= 2;
  if (gemm.odd) store *= tile.persistent ? kPersistentOddStoreSlowdown : kOddStoreSlowdown;
  if (tile.persistent) store += kTileCycles + kColumnCycles * tile.n;
  if (tile.is_cooperative()) return busy_waves * (mainloop + kCooperativeExposedStore * store) + start;
  if (tile.persistent) return busy_waves * std::hypot(mainloop, store / 2) + kPersistentExposedStore * store + start;

  const double merge = kSplitKCycles + kSplitKCyclesPerBlock * tile.split_k + kSplitKCyclesPerElement * area;
  store = store * 128 / tile.m + (tile.split_k > 1 ? merge : 0) + (area > 128 * 128 ? kWideTileCycles : 0);
  const double crowding = resident > 1 && 2 * blocks > target.multiprocessors ? kCrowdingWaves : 0;
  return (busy_waves + crowding) * mainloop + std::ceil(waves / together) * (store + kBlockStartCycles) +
         (resident == 1 ? kLoneBlockCycles : 0);
}

// Within half a multiprocessor's shared memory, a second block, or the next kernel, can overlap with this one.
std::vector<int> stage_counts(TileConfig tile, int64_t all_k_tiles, const Target& target) {
  const int64_t k_tiles = ceil_div(all_k_tiles, tile.split_k);
  const int least = tile.kind == TensorCores::warp ? 2 : static_cast<int>(std::min<int64_t>(k_tiles, 2));
  const int most = tile.kind == TensorCores::warp ? 4 : kMostStages;
  std::vector<int> counts;
  for (const int64_t share : {2, 1, 3}) {
    tile.stages = static_cast<int>(std::clamp<int64_t>(k_tiles, least, most));
    const int64_t budget = target.shared_bytes / share - (share > 1 ? 1024 : 0);
    while (tile.stages > least && tile.shared_bytes() > budget) --tile.stages;
    if (tile.shared_bytes() <= budget && std::ranges::count(counts, tile.stages) == 0) counts.push_back(tile.stages);
  }
  return counts;
}

// With as many stages as fit, if that is at least `fewest`.
bool fit_stages(TileConfig& tile, int fewest, const Target& target) {
  tile.stages = kMostStages;
  while (tile.stages > fewest && tile.shared_bytes() > target.shared_bytes) --tile.stages;
  return tile.shared_bytes() <= target.shared_bytes;
}

std::vector<TileConfig> persistent_tiles(const TileProblem& gemm, int64_t k_tiles, const Target& target) {
  constexpr int kFewestStages = 3;
  constexpr int kFewestStagesOfA = 4;
  constexpr int kMostStationaryKTiles = 64;
  constexpr auto kShapes = std::to_array<std::pair<int, int>>({{128, 128},
                                                               {128, 96},
                                                               {128, 64},
                                                               {128, 32},
                                                               {64, 256},
                                                               {64, 192},
                                                               {64, 128},
                                                               {64, 64},
                                                               {128, 256},
                                                               {128, 192},
                                                               {192, 192}});

  std::vector<TileConfig> tiles;
  for (const auto& [m, n] : kShapes)
    for (const int multicast : {1, 2}) {
      TileConfig tile{
          .m = m, .n = n, .k_bytes = gemm.k_bytes, .persistent = true, .multicast = multicast, .stages_rows = gemm.odd};
      if (n >= gemm.n + 32 || multicast > target.largest_cluster) continue;
      if (tile.is_cooperative() && (gemm.k_bytes < 128 || multicast != (m == 192 ? 1 : 2))) continue;
      const int64_t blocks = tile.blocks(gemm.batch, gemm.m, gemm.n);

      // A short sum's weights can stay in shared memory, for all the tiles of a block.
      if (multicast == 1 && gemm.batch == 1 && blocks > target.multiprocessors && k_tiles <= kMostStationaryKTiles &&
          ceil_div(gemm.n, n) <= target.multiprocessors) {
        TileConfig stationary = tile;
        stationary.stationary_k_tiles = static_cast<int>(k_tiles);
        if (fit_stages(stationary, kFewestStagesOfA, target)) {
          tiles.push_back(stationary);
          continue;
        }
      }

      // Where large tiles are too few, a long sum is cut into as many parts as fill the GPU once.
      const int64_t parts = std::min({target.multiprocessors / blocks, k_tiles / kFewestKTilesInPart, kMostParts});
      if (tile.is_cooperative() && can_store_partial_sums(gemm) && parts > 1) tile.split_k = static_cast<int>(parts);
      const int64_t fewest_blocks = target.multiprocessors * (tile.split_k > 1 ? 6L : 9L) / 10;
      if (blocks * tile.split_k > fewest_blocks && fit_stages(tile, kFewestStages, target)) tiles.push_back(tile);
    }
  return tiles;
}

}  // namespace

int warpgroup_k_bytes(const Gemm& gemm) {
  const Size bytes = gemm.k() * gemm.a.element_bytes();
  // A group's last k-tile must not reach into the next group.
  if (gemm.window && gemm.batch > 1) return bytes % 128 == 0 ? 128 : bytes % 64 == 0 ? 64 : 32;
  return bytes <= 32 ? 32 : bytes <= 64 ? 64 : 128;
}

std::vector<TileConfig> rank_tiles(const TileProblem& gemm, const Target& target) {
  const bool warpgroup = gemm.kind == TensorCores::warpgroup;
  TileConfig tile{.kind = gemm.kind, .k_bytes = gemm.k_bytes};
  const int64_t k_tiles = tile.k_tiles(gemm.k * gemm.element_bytes, gemm.taps);
  const int widest = warpgroup ? 256 : gemm.exact && !gemm.simt ? 64 : 128;

  std::vector<std::pair<double, TileConfig>> ranked;
  for (const int m : {64, 128})
    for (const int n : {32, 64, 96, 128, 192, 256})
      for (const int split_k : {1, 2, 4, 8}) {
        if (n > widest || n >= gemm.n + 64 || (m > 64 && gemm.m <= 64)) continue;
        tile.m = m;
        tile.n = n;
        tile.split_k = split_k;
        const int64_t blocks = tile.blocks(gemm.batch, gemm.m, gemm.n);
        if (split_k > target.largest_cluster) continue;
        if (split_k > 1 && (k_tiles < 2L * split_k || blocks > 2L * target.multiprocessors)) continue;
        for (const int stages : stage_counts(tile, k_tiles, target)) {
          tile.stages = stages;
          ranked.emplace_back(estimate(tile, gemm, k_tiles, target), tile);
        }
      }

  if (warpgroup)
    for (const TileConfig& persistent : persistent_tiles(gemm, k_tiles, target))
      ranked.emplace_back(estimate(persistent, gemm, k_tiles, target), persistent);

  std::ranges::stable_sort(ranked, {}, &std::pair<double, TileConfig>::first);
  std::vector<TileConfig> best;
  for (size_t i = 0; i < std::min(ranked.size(), kMostCandidates); ++i) best.push_back(ranked[i].second);
  return best;
}

}  // namespace ortx::cuda
