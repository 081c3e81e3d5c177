#pragma once

#include "engine/graph/attributes.h"

namespace ortx {

// Bytes that, put after those of a model's file, make these values outputs too. Protobuf merges the two messages.
std::string extra_outputs(const Strings& names);

}  // namespace ortx
