#include "engine/plan/memory_plan.h"

#include "tests/support/check.h"

namespace ortx::test {
namespace {

TEST_CASE("a chain reuses two blocks") {
  const std::vector<Lifetime> blocks{{100, 0, 1}, {100, 1, 2}, {100, 2, 3}, {100, 3, 4}};
  CHECK(plan_memory(blocks, 256).bytes == 512);
}

TEST_CASE("blocks that are alive together never overlap") {
  const Ints draws = random(DType::i64, {6000}, 0, 99).to<int64_t>();
  std::vector<Lifetime> blocks;
  for (size_t i = 0; i < draws.size(); i += 3)
    blocks.push_back(
        {draws[i] * 37, static_cast<size_t>(draws[i + 1]), static_cast<size_t>(draws[i + 1] + draws[i + 2] / 8)});
  const MemoryPlan plan = plan_memory(blocks, 64);
  int faults = 0;
  for (size_t a = 0; a < blocks.size(); ++a) {
    faults += plan.offsets[a] % 64 != 0 || plan.offsets[a] + blocks[a].bytes > plan.bytes ? 1 : 0;
    for (size_t b = 0; b < a; ++b) {
      const bool together =
          blocks[a].first_launch <= blocks[b].last_launch && blocks[b].first_launch <= blocks[a].last_launch;
      const bool overlap = std::max(plan.offsets[a], plan.offsets[b]) <
                           std::min(plan.offsets[a] + blocks[a].bytes, plan.offsets[b] + blocks[b].bytes);
      faults += together && overlap ? 1 : 0;
    }
  }
  CHECK(faults == 0);
}

}  // namespace
}  // namespace ortx::test
