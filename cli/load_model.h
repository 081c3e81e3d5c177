#pragma once

#include "engine/onnx/import.h"

namespace ortx::cli {

// Imports a model in order to run it. Throws UnsupportedError, before any work is done, if a node has no operator.
Model load_model(const std::filesystem::path& path, const ImportOptions& options);

Strings names_of(const std::vector<Port>& ports);

}  // namespace ortx::cli
