#pragma once

#include "engine/onnx/import.h"
#include "session/session.h"

namespace ortx::cli {

// Imports a model in order to run it. Throws UnsupportedError, before any work is done, if a node has no operator.
Model load_model(const std::filesystem::path& path, const ImportOptions& options);

// Throws ModelError for a name of --keep-fp32 that is neither a node nor an operator of the graph.
void check_kept_names(const Graph& graph, const Strings& names);

Strings names_of(const std::vector<Port>& ports);

}  // namespace ortx::cli
