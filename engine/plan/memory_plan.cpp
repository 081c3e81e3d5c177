#include "engine/plan/memory_plan.h"

#include <algorithm>
#include <map>
#include <utility>

namespace ortx {
namespace {

// Packing costs time and memory for each pair of blocks that are alive together, so a graph's width is capped.
constexpr size_t kMostPackedTogether = 128;

constexpr size_t kUsualNewcomers = 8;

// For each block, those that are alive with it. One that is born into a crowd is left out, and listed in `apart`.
std::vector<std::vector<int32_t>> find_neighbours(std::span<const Lifetime> blocks, Ints& apart) {
  Ints by_birth = iota(std::ssize(blocks));
  std::ranges::stable_sort(by_birth, {}, [&](int64_t i) { return blocks[i].first_launch; });
  std::vector<std::vector<int32_t>> neighbours(blocks.size());
  std::vector<int32_t> alive;
  for (const int64_t block : by_birth) {
    std::erase_if(alive, [&](int32_t other) { return blocks[other].last_launch < blocks[block].first_launch; });
    if (alive.size() == kMostPackedTogether) {
      apart.push_back(block);
      continue;
    }
    neighbours[block].reserve(alive.size() + kUsualNewcomers);
    neighbours[block] = alive;
    for (const int32_t other : alive) neighbours[other].push_back(static_cast<int32_t>(block));
    alive.push_back(static_cast<int32_t>(block));
  }
  return neighbours;
}

}  // namespace

// The largest block goes first, each into the lowest gap that holds it.
MemoryPlan plan_memory(std::span<const Lifetime> blocks, int64_t alignment) {
  Ints apart;
  const auto neighbours = find_neighbours(blocks, apart);
  Ints by_size = iota(std::ssize(blocks));
  std::ranges::stable_sort(by_size, std::greater{}, [&](int64_t i) { return blocks[i].bytes; });
  MemoryPlan plan{Ints(blocks.size(), -1)};
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const int64_t block : by_size) {
    taken.clear();
    for (const int32_t other : neighbours[block])
      if (plan.offsets[other] >= 0) taken.emplace_back(plan.offsets[other], plan.offsets[other] + blocks[other].bytes);
    std::ranges::sort(taken);
    int64_t offset = 0;
    for (const auto& [begin, end] : taken) {
      if (begin - offset >= blocks[block].bytes) break;
      offset = std::max(offset, round_up(end, alignment));
    }
    plan.offsets[block] = offset;
    plan.bytes = std::max(plan.bytes,
                          checked_add(offset, checked_add(blocks[block].bytes, alignment - 1)) / alignment * alignment);
  }
  // Those left out go above the rest, where each takes over the room of an earlier one of its size that has died.
  std::multimap<std::pair<int64_t, size_t>, int64_t> rooms;  // Offsets, by size and last launch.
  for (const int64_t block : apart) {
    const int64_t bytes = checked_add(blocks[block].bytes, alignment - 1) / alignment * alignment;
    const auto room = rooms.lower_bound({bytes, 0});
    if (room != rooms.end() && room->first.first == bytes && room->first.second < blocks[block].first_launch)
      plan.offsets[block] = rooms.extract(room).mapped();
    else
      plan.offsets[block] = std::exchange(plan.bytes, checked_add(plan.bytes, bytes));
    rooms.emplace(std::pair(bytes, blocks[block].last_launch), plan.offsets[block]);
  }
  return plan;
}

int64_t peak_live_bytes(std::span<const Lifetime> blocks) {
  size_t end = 0;
  for (const Lifetime& block : blocks) end = std::max(end, block.last_launch + 2);
  Ints changes(end);
  for (const Lifetime& block : blocks) {
    changes[block.first_launch] += block.bytes;
    changes[block.last_launch + 1] -= block.bytes;
  }
  int64_t live = 0;
  int64_t peak = 0;
  for (const int64_t change : changes) peak = std::max(peak, live += change);
  return peak;
}

}  // namespace ortx
