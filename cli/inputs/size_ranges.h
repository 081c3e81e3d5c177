// The ranges that --vary gives.
#pragma once

#include "engine/graph/model.h"

namespace ortx::cli {

struct SizeRange {
  std::string name;  // Of one of the model's dimensions.
  int64_t low = 0;
  int64_t high = 0;
  int64_t step = 1;

  int64_t last_index() const { return (high - low) / step; }
  int64_t at(int64_t index) const { return low + index * step; }
};

std::vector<SizeRange> parse_size_ranges(const Model& model, const Strings& texts);  // NAME=LO:HI or NAME=LO:HI:STEP
Strings describe_ranges(const std::vector<SizeRange>& ranges);

}  // namespace ortx::cli
