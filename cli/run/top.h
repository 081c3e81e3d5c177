// --top and --labels: an output's largest elements along its last axis, by name.
#pragma once

#include <filesystem>

#include "engine/graph/model.h"

namespace ortx::cli {

struct TopEntry {
  int64_t index = 0;
  double value = 0;
  std::optional<std::string> label;
};
using TopRows = std::vector<std::vector<TopEntry>>;

// A label on each line, or JSON: a list, an object keyed by index, or a Hugging Face config with "id2label".
Strings read_labels(const std::filesystem::path& path);

// For each row, its `count` largest, with ties in their order and NaN last. It has labels if there is one for each
// element of a row. Empty for a value that is not a tensor of real numbers.
TopRows find_top(const Value& value, int64_t count, const Strings& labels);

// Throws ModelError unless the labels fit one of the outputs, since a list that is one off names every class wrongly.
void check_labels_fit(const Strings& labels, const Values& outputs);

}  // namespace ortx::cli
