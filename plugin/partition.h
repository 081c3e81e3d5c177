#pragma once

#include "plugin/replaced_weights.h"

namespace ortx::plugin {

using NodeGroup = std::vector<const OrtNode*>;

// The nodes that ortx takes, in as few groups as the nodes that it leaves allow. Each group can run as one node.
std::vector<NodeGroup> partition(const OrtGraph* graph, ReplacedWeights& replaced);

// Whether, with these groups, every node of the model is ours and every output comes from one.
bool is_whole_model(const OrtGraph* graph, const std::vector<NodeGroup>& groups);

}  // namespace ortx::plugin
