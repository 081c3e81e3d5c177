#include "cuda_ops/matrix/tile_choice.h"

#include <algorithm>
#include <cmath>

namespace ortx::cuda {
namespace {

constexpr size_t kMostCandidates = 24;
constexpr int kMostStages = 12;

// A rough time in cycles, fitted to what --tune measures on an H100. It only has to order the candidates.
double estimate(const TileConfig& tile, const Product& product, TensorCores kind, bool exact, const Target& target) {
  const double area = tile.rows * tile.columns;
  const auto rounds = static_cast<double>(ceil_div(tile.blocks, target.multiprocessors));
  const int64_t by_registers = tile.persistent || area > 128 * 128 ? 1 : area > 64 * 96 ? 2 : 4;
  const int64_t resident = std::clamp<int64_t>(target.shared_bytes / (tile.shared_bytes() + 1200), 1, by_registers);
  const double together = std::min(static_cast<double>(resident), rounds);

  // A step waits for the slowest of the tensor cores, the L2 cache's bandwidth and its latency.
  const bool lone_warpgroup = tile.rows == 64 && !tile.persistent && together == 1;
  const double rate = kind == TensorCores::warp ? (exact ? 600 : 2400) : lone_warpgroup ? 4096 / 1.4 : 4096;
  const double multiply = area * tile.row_bytes / rate;
  const double fetched = tile.rows * (product.taps() > 1 ? 1.3 : 1) + static_cast<double>(tile.columns) / tile.sharers;
  const double load = fetched * tile.row_bytes / 60 + 63;
  const double latency = 2500.0 / tile.stages / together;
  const double step = std::pow(std::pow(multiply, 4) + std::pow(load, 4) + std::pow(latency, 4), 0.25);
  const double steps = step * static_cast<double>(ceil_div(tile.steps, tile.split));

  double store = area / tile.split * (0.13 + 0.047 * static_cast<double>(product.epilogue.operands.size()));
  // Rows of odd length are stored an element at a time, and by persistent blocks not even side by side.
  if (product.columns % 2 != 0) store *= tile.persistent ? 30 : 6;
  if (tile.persistent) {
    return rounds * std::hypot(steps, store / 2) + 0.34 * store + 1800;
  }
  store = store * 128 / tile.rows + (tile.split > 1 ? 1400 + 0.74 * area : 0);
  // Blocks that start early, beside the previous kernel's, are not spread evenly.
  const double crowding = resident > 1 && 2 * tile.blocks > target.multiprocessors ? 0.34 : 0;
  return (rounds + crowding) * steps + std::ceil(rounds / together) * (store + 380) + (resident == 1 ? 420 : 0);
}

// Within half a multiprocessor's shared memory, a second block, or the next kernel, can overlap with this one.
std::vector<int> stage_counts(TileConfig tile, TensorCores kind, const Target& target) {
  const int64_t steps = ceil_div(tile.steps, tile.split);
  const int least = kind == TensorCores::warp ? 2 : static_cast<int>(std::min<int64_t>(steps, 2));
  const int most = kind == TensorCores::warp ? 4 : kMostStages;
  std::vector<int> counts;
  for (const int64_t share : {2, 1, 3}) {
    tile.stages = static_cast<int>(std::clamp<int64_t>(steps, least, most));
    const int64_t budget = target.shared_bytes / share - (share > 1 ? 1024 : 0);
    while (tile.stages > least && tile.shared_bytes() > budget) --tile.stages;
    if (tile.shared_bytes() <= budget && std::ranges::count(counts, tile.stages) == 0) counts.push_back(tile.stages);
  }
  return counts;
}

}  // namespace

int warpgroup_row_bytes(const Product& product) {
  const int64_t bytes = product.depth() * product.a.element_bytes();
  // A group's last stage must not reach into the next group.
  if (product.window && product.batch > 1) return bytes % 128 == 0 ? 128 : bytes % 64 == 0 ? 64 : 32;
  return bytes <= 32 ? 32 : bytes <= 64 ? 64 : 128;
}

std::vector<TileConfig> rank_tiles(const Product& product, TensorCores kind, bool exact, const Target& target) {
  const bool warpgroup = kind == TensorCores::warpgroup;
  const int64_t tap_bytes = product.depth() * product.a.element_bytes();
  TileConfig tile{.row_bytes = warpgroup ? warpgroup_row_bytes(product) : 128};
  tile.steps = warpgroup ? product.taps() * ceil_div(tap_bytes, tile.row_bytes)
                         : ceil_div(product.taps() * ceil_div(tap_bytes, 16), 8);
  const int widest = warpgroup ? 256 : exact ? 64 : 128;

  std::vector<std::pair<double, TileConfig>> ranked;
  for (const int rows : {64, 128})
    for (const int columns : {32, 64, 96, 128, 192, 256})
      for (const int split : {1, 2, 4, 8}) {
        if (columns > widest || columns >= product.columns + 64 || (rows > 64 && product.rows <= 64)) continue;
        tile.rows = rows;
        tile.columns = columns;
        tile.split = split;
        tile.blocks = product.batch * ceil_div(product.rows, rows) * ceil_div(product.columns, columns) * split;
        if (split > 1 && (target.arch < 90 || tile.steps < 2L * split || tile.blocks > 2L * target.multiprocessors))
          continue;
        for (const int stages : stage_counts(tile, kind, target)) {
          tile.stages = stages;
          ranked.emplace_back(estimate(tile, product, kind, exact, target), tile);
        }
      }
  for (const auto& [rows, columns] :
       {std::pair{128, 128}, {128, 96}, {128, 64}, {128, 32}, {64, 256}, {64, 192}, {64, 128}, {64, 64}})
    for (const int sharers : {1, 2}) {
      TileConfig lasting{rows, columns, 1, kMostStages, tile.row_bytes, true, sharers, tile.steps};
      lasting.blocks =
          product.batch * round_up(ceil_div(product.rows, rows), sharers) * ceil_div(product.columns, columns);
      while (lasting.shared_bytes() > target.shared_bytes) --lasting.stages;
      if (warpgroup && columns < product.columns + 32 && 10 * lasting.blocks > 9L * target.multiprocessors)
        ranked.emplace_back(estimate(lasting, product, kind, exact, target), lasting);
    }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, TileConfig>::first);
  std::vector<TileConfig> best;
  for (size_t i = 0; i < std::min(ranked.size(), kMostCandidates); ++i) best.push_back(ranked[i].second);
  return best;
}

}  // namespace ortx::cuda
