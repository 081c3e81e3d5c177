#include "cli/common/shard.h"

#include <algorithm>

#include "cuda_ops/runtime/digest.h"
#include "engine/support/error.h"
#include "engine/support/parse.h"

namespace ortx::cli {
namespace {

constexpr int64_t kMostShards = 1'000'000;

Shard checked(const Shard& shard) {
  if (shard.index < 1 || shard.index > shard.count || shard.count > kMostShards)
    throw ModelError("there is no shard {}/{}: I counts from 1 to N, and N is at most {}", shard.index, shard.count,
                     kMostShards);
  return shard;
}

}  // namespace

Shard parse_shard(std::string_view text) {
  const Strings parts = split_list(text, "/");
  if (parts.size() != 2) throw ModelError("\"{}\" is not I/N, such as 2/8", text);
  return checked({parse_size(parts[0]), parse_size(parts[1])});
}

Json ShardPart::json() const {
  return Json::object({{"index", shard.index}, {"count", shard.count}, {"job", job}, {"positions", positions}});
}

ShardPart ShardPart::read(const Json& json) {
  ShardPart part{checked({json.get<int64_t>("index"), json.get<int64_t>("count")}), json.get<std::string>("job")};
  for (const Json& position : json.at("positions").items()) part.positions.push_back(position.as<int64_t>());
  return part;
}

ShardPart take_shard(const Shard& shard, const Strings& names) {
  ShardPart part{shard};
  for (int64_t i = 0; i < std::ssize(names); ++i)
    if (std::cmp_equal(cuda::Digest{}.add(names[i]).low % static_cast<uint64_t>(shard.count), shard.index - 1))
      part.positions.push_back(i);
  Strings sorted = names;
  std::ranges::sort(sorted);
  cuda::Digest job;
  for (const std::string& name : sorted) job.add(name);
  part.job = job.hex();
  return part;
}

}  // namespace ortx::cli
