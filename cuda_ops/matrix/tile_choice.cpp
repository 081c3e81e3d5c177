#include "cuda_ops/matrix/tile_choice.h"

#include <algorithm>
#include <cmath>

#include "cuda_ops/matrix/simt.h"

namespace ortx::cuda {
namespace {

constexpr size_t kMostCandidates = 24;
constexpr int kMostStages = 12;

// The tile model's constants, fitted to what --tune measures on an H100. scripts/fit_tile_model.py refits them.
// Times are in cycles. A rate is of m x n x bytes of K, for each cycle of a multiprocessor.
constexpr double kWgmmaRate = 4096;
constexpr double kMmaRate = 2400;
constexpr double kExactMmaRate = 600;
constexpr double kLoneWarpgroupSlowdown = 1.4;  // With nothing to overlap, it cannot keep the tensor cores busy.
constexpr double kIm2colSlowdown = 1.3;         // Of fetching A through windows.
constexpr double kLoadBytesPerCycle = 60;
constexpr double kLoadIssueCycles = 63;  // For each k-tile.
constexpr double kLoadLatencyCycles = 2500;
constexpr double kStoreCyclesPerElement = 0.13;
constexpr double kOperandCyclesPerElement = 0.047;  // For each operand of the epilogue.
// Rows of odd length are stored an element at a time.
constexpr double kOddStoreSlowdown = 6;
constexpr double kPersistentOddStoreSlowdown = 3;
constexpr double kPersistentExposedStore = 0.34;  // The share of the last epilogue that nothing hides.
constexpr double kCooperativeExposedStore = 0.8;  // The same, of every epilogue.
constexpr double kPersistentStartCycles = 1800;
constexpr double kSplitKCycles = 1400;
constexpr double kSplitKCyclesPerElement = 0.74;
constexpr double kCrowdingWaves = 0.34;  // Blocks that PDL starts beside the previous kernel's are not spread evenly.
constexpr double kBlockStartCycles = 380;
constexpr double kLoneBlockCycles = 420;  // A block that fills its multiprocessor gains nothing from PDL.

// How many blocks a multiprocessor holds at once.
int64_t resident_blocks(const TileConfig& tile, const Target& target) {
  constexpr int64_t kReservedBytes = 1200;
  const int area = tile.m * tile.n;
  const int64_t by_registers = tile.persistent || area > 128 * 128 ? 1 : area > 64 * 96 ? 2 : 4;
  return std::clamp<int64_t>(target.shared_bytes / (tile.shared_bytes() + kReservedBytes), 1, by_registers);
}

double fourth_power(double x) { return x * x * x * x; }

// A rough time in cycles. It only has to order the candidates.
double estimate(const TileConfig& tile, const TileProblem& gemm, int64_t k_tiles, const Target& target) {
  const int64_t blocks = tile.blocks(gemm.batch, gemm.m, gemm.n);
  const double area = tile.m * tile.n;
  // Large clusters leave some multiprocessors over.
  const int usable = tile.split_k > 2 ? target.clusters_at_once * target.largest_cluster : target.multiprocessors;
  const auto waves = static_cast<double>(ceil_div(blocks, usable));
  const int64_t resident = resident_blocks(tile, target);
  const double together = std::min(static_cast<double>(resident), waves);

  // A k-tile waits for the slowest of the tensor cores, the L2 cache's bandwidth and its latency.
  const bool lone_warpgroup = tile.m == 64 && !tile.persistent && together == 1;
  const double rate = gemm.simt                        ? simt_rate(tile)
                      : gemm.kind == TensorCores::warp ? (gemm.exact ? kExactMmaRate : kMmaRate)
                      : lone_warpgroup                 ? kWgmmaRate / kLoneWarpgroupSlowdown
                                                       : kWgmmaRate;
  const double multiply = area * tile.k_bytes / rate;
  const double fetched = tile.m * (gemm.taps > 1 ? kIm2colSlowdown : 1) + static_cast<double>(tile.n) / tile.multicast;
  const double load = fetched * tile.k_bytes / kLoadBytesPerCycle + kLoadIssueCycles;
  const double latency = kLoadLatencyCycles / tile.stages / together;
  const double k_tile = std::sqrt(std::sqrt(fourth_power(multiply) + fourth_power(load) + fourth_power(latency)));
  const double mainloop = k_tile * static_cast<double>(ceil_div(k_tiles, tile.split_k));

  const auto operands = static_cast<double>(gemm.operands);
  double store = area / tile.split_k * (kStoreCyclesPerElement + kOperandCyclesPerElement * operands);
  if (gemm.n % 2 != 0) store *= tile.persistent ? kPersistentOddStoreSlowdown : kOddStoreSlowdown;
  if (tile.is_cooperative()) return waves * (mainloop + kCooperativeExposedStore * store) + kPersistentStartCycles;
  if (tile.persistent)
    return waves * std::hypot(mainloop, store / 2) + kPersistentExposedStore * store + kPersistentStartCycles;

  store = store * 128 / tile.m + (tile.split_k > 1 ? kSplitKCycles + kSplitKCyclesPerElement * area : 0);
  const double crowding = resident > 1 && 2 * blocks > target.multiprocessors ? kCrowdingWaves : 0;
  return (waves + crowding) * mainloop + std::ceil(waves / together) * (store + kBlockStartCycles) +
         (resident == 1 ? kLoneBlockCycles : 0);
}

// Within half a multiprocessor's shared memory, a second block, or the next kernel, can overlap with this one.
std::vector<int> stage_counts(TileConfig tile, int64_t all_k_tiles, TensorCores kind, const Target& target) {
  const int64_t k_tiles = ceil_div(all_k_tiles, tile.split_k);
  const int least = kind == TensorCores::warp ? 2 : static_cast<int>(std::min<int64_t>(k_tiles, 2));
  const int most = kind == TensorCores::warp ? 4 : kMostStages;
  std::vector<int> counts;
  for (const int64_t share : {2, 1, 3}) {
    tile.stages = static_cast<int>(std::clamp<int64_t>(k_tiles, least, most));
    const int64_t budget = target.shared_bytes / share - (share > 1 ? 1024 : 0);
    while (tile.stages > least && tile.shared_bytes() > budget) --tile.stages;
    if (tile.shared_bytes() <= budget && std::ranges::count(counts, tile.stages) == 0) counts.push_back(tile.stages);
  }
  return counts;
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
  const int64_t k_tiles = count_k_tiles(gemm.k * gemm.element_bytes, gemm.taps, gemm.k_bytes, gemm.kind);
  TileConfig tile{.k_bytes = gemm.k_bytes};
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
        for (const int stages : stage_counts(tile, k_tiles, gemm.kind, target)) {
          tile.stages = stages;
          ranked.emplace_back(estimate(tile, gemm, k_tiles, target), tile);
        }
      }

  for (const auto& [m, n] : {std::pair{128, 128},
                             {128, 96},
                             {128, 64},
                             {128, 32},
                             {64, 256},
                             {64, 192},
                             {64, 128},
                             {64, 64},
                             {128, 256},
                             {128, 192},
                             {192, 192}})
    for (const int multicast : {1, 2}) {
      TileConfig persistent{.m = m,
                            .n = n,
                            .stages = kMostStages,
                            .k_bytes = tile.k_bytes,
                            .persistent = true,
                            .multicast = multicast,
                            .stages_rows = gemm.n % 2 != 0};
      if (persistent.is_cooperative() && (gemm.k_bytes < 128 || multicast != (m == 192 ? 1 : 2))) continue;
      while (persistent.shared_bytes() > target.shared_bytes) --persistent.stages;
      if (warpgroup && n < gemm.n + 32 && multicast <= target.largest_cluster &&
          10 * persistent.blocks(gemm.batch, gemm.m, gemm.n) > 9L * target.multiprocessors)
        ranked.emplace_back(estimate(persistent, gemm, k_tiles, target), persistent);
    }

  std::ranges::stable_sort(ranked, {}, &std::pair<double, TileConfig>::first);
  std::vector<TileConfig> best;
  for (size_t i = 0; i < std::min(ranked.size(), kMostCandidates); ++i) best.push_back(ranked[i].second);
  return best;
}

}  // namespace ortx::cuda
