#include "cuda_ops/matrix/tile_choice.h"

#include <algorithm>

namespace ortx::cuda {
namespace {

constexpr size_t kMostCandidates = 36;
constexpr int kMostStages = 12;

// A rough time in cycles. It only has to order the candidates; --tune measures them.
double estimate(const TileConfig& tile, TensorCores kind, bool exact, const Target& target) {
  const double area = tile.rows * tile.columns;
  const double multiply = area * tile.row_bytes / (kind == TensorCores::warpgroup ? 4096.0 : exact ? 600.0 : 2400.0);
  const double load = static_cast<double>(tile.stage_bytes()) / 56;
  const auto steps = static_cast<double>(ceil_div(tile.steps, tile.split));
  const double store = area / tile.split / 8 + (tile.split > 1 ? 500 + area / 2 : 0);
  const auto rounds = static_cast<double>(ceil_div(tile.blocks, target.multiprocessors));
  const bool overlaps = tile.persistent || 2 * (tile.shared_bytes() + 1024) <= target.shared_bytes;
  const double work = steps * std::max({multiply, load, 900.0 / tile.stages / (overlaps && rounds > 1 ? 2 : 1)});
  return rounds * (work + (overlaps ? 0.4 * store + 200 : store + 1200)) + (overlaps ? 0.6 * store : 0);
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
          ranked.emplace_back(estimate(tile, kind, exact, target), tile);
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
        ranked.emplace_back(0.8 * estimate(lasting, kind, exact, target) / (sharers == 2 ? 1.05 : 1), lasting);
    }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, TileConfig>::first);
  std::vector<TileConfig> best;
  for (size_t i = 0; i < std::min(ranked.size(), kMostCandidates); ++i) best.push_back(ranked[i].second);
  return best;
}

}  // namespace ortx::cuda
