#pragma once

#include "plugin/ort_api.h"

namespace ortx::plugin {

using NodeGroup = std::vector<const OrtNode*>;

// The nodes that ortx takes, in as few groups as the nodes that it leaves allow. Each group can run as one node.
std::vector<NodeGroup> partition(const OrtGraph* graph);

}  // namespace ortx::plugin
