#include "engine/plan/memory_plan.h"

#include <algorithm>

namespace ortx {
namespace {

// For each block, those that are alive with it.
std::vector<std::vector<int32_t>> find_neighbours(std::span<const Lifetime> blocks) {
  Ints by_birth = iota(std::ssize(blocks));
  std::ranges::stable_sort(by_birth, {}, [&](int64_t i) { return blocks[i].first_step; });
  std::vector<std::vector<int32_t>> neighbours(blocks.size());
  std::vector<int32_t> alive;
  for (const int64_t block : by_birth) {
    std::erase_if(alive, [&](int32_t other) { return blocks[other].last_step < blocks[block].first_step; });
    neighbours[block] = alive;
    for (const int32_t other : alive) neighbours[other].push_back(static_cast<int32_t>(block));
    alive.push_back(static_cast<int32_t>(block));
  }
  return neighbours;
}

}  // namespace

// The largest block goes first, each into the lowest gap that holds it.
MemoryPlan plan_memory(std::span<const Lifetime> blocks, int64_t alignment) {
  const auto neighbours = find_neighbours(blocks);
  Ints by_size = iota(std::ssize(blocks));
  std::ranges::stable_sort(by_size, std::greater{}, [&](int64_t i) { return blocks[i].bytes; });
  MemoryPlan plan{Ints(blocks.size(), -1)};
  for (const int64_t block : by_size) {
    std::vector<std::pair<int64_t, int64_t>> taken;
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
  return plan;
}

}  // namespace ortx
