// --shard I/N: one part of a job that many machines share.
#pragma once

#include "cli/report/json.h"
#include "engine/graph/attributes.h"

namespace ortx::cli {

struct Shard {
  int64_t index = 1;  // From 1.
  int64_t count = 1;
};

Shard parse_shard(std::string_view text);

// What one shard has of the job, and enough about the whole for `merge` to tell that the parts fit.
struct ShardPart {
  Shard shard;
  std::string job;  // A hash of all the items' names, in no order.
  Ints positions;   // Of its items, among all of them.

  Json json() const;
  static ShardPart read(const Json& json);
};

// An item's shard follows from its name alone, so it stays where it is as others come, go or move.
ShardPart take_shard(const Shard& shard, const Strings& names);

}  // namespace ortx::cli
