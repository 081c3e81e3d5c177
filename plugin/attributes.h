#pragma once

#include "engine/graph/attributes.h"
#include "plugin/ort_api.h"

namespace ortx::plugin {

// All but the node's graphs. Throws UnsupportedError for a kind that the C interface cannot read.
std::vector<Attribute> read_attributes(const OrtNode* node);

}  // namespace ortx::plugin
